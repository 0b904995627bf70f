/* The control page: who may use it, what they ask, and the list that they get. */
#ifndef HW_CONTROL_H
#define HW_CONTROL_H

#include "http/fields.h"
#include "pages/page.h"

#define HW_FIELD(request, name) hw_fields_find((request)->fields, (request)->count, HW_TEXT(name))

typedef struct {
    hw_order order; /* with the filter, for a list too */
    uint64_t after, limit;
    char zone[HW_ZONE_NAME]; /* as it was typed */
    bool drains;
} hw_query;

/* A socket that matched. */
typedef struct {
    uint64_t id;
    uint32_t entry;
} hw_match;

typedef struct {
    h2ws_page page; /* first; its scratch is a heap of hw_match, with the least id on top */
    hw_query query;
    const struct hw_list_format *format;
    const char *fault;      /* why the request is refused, */
    char culprit[64];       /* and the parameter that this is about, if any */
    uint32_t block;         /* the next one to search */
    uint64_t total, listed; /* sockets that match, and rows that were printed */
    uint64_t last_id;
} hw_control;

/* ---- access.c ---- */

/* NULL, or why this client may not use the page. */
const char *hw_control_forbids(const h2ws_control *request);

/* ---- query.c ---- */

/* Reads into `query`, whose `drains` is set; or sets `fault`. */
void hw_control_read_query(hw_control *control, h2ws_text query);

/* Prints the filter as in a query, or for the log. Each part follows a `separator`. */
void hw_control_print_filter(hw_control *control, hw_context context, const char *separator);

/* ---- json.c, html.c ---- */

typedef struct hw_list_format {
    const char *type;
    uint64_t default_limit;
    void (*begin)(hw_control *control);
    void (*row)(hw_control *control, const hw_row *row, uint64_t now);
    void (*end)(hw_control *control, bool more);
} hw_list_format;

extern const hw_list_format hw_json_list, hw_html_list;

/* ---- control.c ---- */

extern const char *const hw_state_names[];

/* With "..." behind one that is cut short. */
void hw_print_fact(h2ws_page *page, const hw_row *row, hw_fact fact, hw_context context);

#endif
