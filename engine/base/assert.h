/* Invariants. They are checked in builds with -DHW_ASSERTIONS, and cost nothing in the others. */
#ifndef HW_ASSERT_H
#define HW_ASSERT_H

#ifdef HW_ASSERTIONS
#include <assert.h>
#define HW_ASSERT(condition) assert(condition)
#else
#define HW_ASSERT(condition) ((void)(0 && (condition)))
#endif

#endif
