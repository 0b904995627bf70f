/*
 * Tests and their checks. A TEST runs three ways: with each read fed whole, with each read fed a
 * byte at a time, and once for each allocation that it makes, with that allocation failing. There
 * it may stop at any check, but the engine must stay sound. A TEST_ONCE runs the first way only.
 */
#ifndef CHECK_H
#define CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

typedef struct {
    const char *name;
    void (*run)(void);
    bool once;
} test_case;

void add_test(test_case *test);

#define DEFINE_TEST(name, once)                                                                    \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void add_##name(void)                                      \
    {                                                                                              \
        static test_case test = {#name, name, once};                                               \
        add_test(&test);                                                                           \
    }                                                                                              \
    static void name(void)

#define TEST(name) DEFINE_TEST(name, false)
#define TEST_ONCE(name) DEFINE_TEST(name, true)

/* How this run of the test goes. */
extern struct variation {
    bool bytewise;
    size_t failing_allocation; /* counted from 1; 0 for none */
    size_t allocations;
} variation;

bool allocation_failed(void);

/* Notes the line of the test that a mismatch is reported at. */
void at_line(const char *file, int line);
#define HERE(call) (at_line(__FILE__, __LINE__), call)

/* Names the row of a table that a mismatch is reported for, and returns it. */
const char *in_row(const char *text);

/* Loops over an array of texts. */
#define EACH(row, rows)                                                                            \
    for (const char **next = (rows), *row; next < (rows) + COUNT(rows) && (row = in_row(*next));   \
         next++)

_Noreturn void skip_test(void);
_Noreturn void mismatch(const char *format, ...) __attribute__((format(printf, 1, 2)));
void compare_range(const char *what, int64_t actual, int64_t least, int64_t most);
void compare_number(const char *what, int64_t actual, int64_t expected);
void compare_text(const char *actual, const char *expected);

#define equal(actual, expected) HERE(compare_number(#actual, actual, expected))
#define between(actual, least, most) HERE(compare_range(#actual, actual, least, most))
#define holds(condition) HERE((condition) ? (void)0 : mismatch("not true: %s", #condition))
#define same_text(actual, expected) HERE(compare_text(actual, expected))

#endif
