/* Runs every test, or those that match a pattern such as '*goaway*'. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "script.h"

enum { MAX_TESTS = 1000 };

struct variation variation;

static struct CMUnitTest tests[MAX_TESTS];
static size_t test_count;
static jmp_buf diverged;

static struct {
    const char *file, *row;
    int line;
} place;

void
at_line(const char *file, int line)
{
    place.file = file;
    place.line = line;
}

const char *
in_row(const char *text)
{
    place.row = text;
    return text;
}

bool
allocation_failed(void)
{
    return variation.failing_allocation && variation.allocations >= variation.failing_allocation;
}

void
mismatch(const char *format, ...)
{
    va_list arguments;

    if (allocation_failed()) {
        longjmp(diverged, 1);
    }
    print_error("%s:%d: ", place.file, place.line);
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    fail();
    abort();
}

void
compare_range(const char *what, int64_t actual, int64_t least, int64_t most)
{
    if (actual < least || actual > most) {
        mismatch("%s is %" PRId64 ", not %" PRId64 " to %" PRId64, what, actual, least, most);
    }
}

void
compare_number(const char *what, int64_t actual, int64_t expected)
{
    if (actual != expected) {
        mismatch("%s is %" PRId64 ", not %" PRId64, what, actual, expected);
    }
}

void
compare_text(const char *actual, const char *expected)
{
    if (strcmp(actual, expected) != 0) {
        mismatch("\n  expected: %.400s\n       got: %.400s", expected, actual);
    }
}

static void
run_once(const test_case *test, struct variation how)
{
    variation = how;
    place.row = NULL;
    if (setjmp(diverged) == 0) {
        test->run();
    } else {
        script_recover();
    }
    script_finish();
}

static bool passed;

void
skip_test(void)
{
    passed = true;
    skip();
    abort();
}

static void
run_every_way(void **state)
{
    const test_case *test = *state;

    passed = false;
    run_once(test, (struct variation){0});
    if (!test->once) {
        size_t allocations = variation.allocations;

        run_once(test, (struct variation){.bytewise = true});
        for (size_t i = 1; i <= allocations; i++) {
            run_once(test, (struct variation){.failing_allocation = i});
        }
    }
    passed = true;
}

static int
explain_failure(void **state)
{
    (void)state;
    if (!passed) {
        print_error("  after %s:%d%s%s%s", place.file, place.line, place.row ? ", in the row " : "",
                    place.row ? place.row : "", variation.bytewise ? ", fed bytewise" : "");
        if (variation.failing_allocation) {
            print_error(", with allocation %zu failing", variation.failing_allocation);
        }
        print_error("\n");
        script_abandon();
    }
    return 0;
}

void
add_test(test_case *test)
{
    if (test_count == MAX_TESTS) {
        abort();
    }
    tests[test_count++] =
        (struct CMUnitTest){test->name, run_every_way, NULL, explain_failure, test};
}

int
main(int argc, char **argv)
{
    if (argc > 1) {
        cmocka_set_test_filter(argv[1]);
    }
    /* cmocka_run_group_tests() takes the count from an array's size. */
    return _cmocka_run_group_tests("engine", tests, test_count, NULL, NULL) != 0;
}
