/* Intrusive circular lists. A link that is in no list points at itself, as an empty list does. */
#ifndef HW_LIST_H
#define HW_LIST_H

#include <stdbool.h>
#include <stddef.h>

typedef struct hw_link {
    struct hw_link *next, *prev;
} hw_link;

static inline void
hw_list_init(hw_link *link)
{
    link->next = link->prev = link;
}

static inline bool
hw_list_empty(const hw_link *list)
{
    return list->next == list;
}

static inline bool
hw_linked(const hw_link *link)
{
    return link->next != link;
}

static inline void
hw_unlink(hw_link *link)
{
    link->prev->next = link->next;
    link->next->prev = link->prev;
    hw_list_init(link);
}

/* Moves `link` in front of `place`: to the end of a list, if `place` is the list itself. */
static inline void
hw_list_put(hw_link *place, hw_link *link)
{
    hw_unlink(link);
    link->next = place;
    link->prev = place->prev;
    place->prev->next = link;
    place->prev = link;
}

#endif
