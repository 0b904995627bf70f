/* What makes a request, a response or a trailer section well-formed (RFC 9113 section 8). */
#ifndef HW_RULES_H
#define HW_RULES_H

#include "http/head.h"

typedef enum { HW_REQUEST, HW_RESPONSE, HW_TRAILERS } hw_section;

/* What a check found. Text that was not given has NULL data. */
typedef struct {
    h2ws_text pseudo[HW_PSEUDO_FIELDS];
    h2ws_text host, priority;
    int64_t content_length;
    const char *mistake; /* the first that a user can have typed, in the words of a fault */
    size_t pseudo_count;
    int status;
    bool connect;
} hw_head_facts;

/*
 * Returns NULL, or the fault as words that follow "sent". It quotes nothing from the fields. Unless
 * it is `strict`, it trims values, leaves out odd names, and only notes a request's mistakes.
 */
const char *hw_head_check(hw_head *head, hw_section section, bool strict, hw_head_facts *facts);

/* Turns a checked head into what the host sees: pseudo-fields and Host leave the list. */
void hw_head_present(hw_head *head, const hw_head_facts *facts);

/* Leaves out the trailers of a request that must be known before its body (RFC 9110 6.5.1). */
void hw_trailers_sift(hw_head *trailers);

static inline bool
hw_status_has_no_body(int status)
{
    return status == 204 || status == 304;
}

#endif
