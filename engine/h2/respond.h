/* The heads that a server sends, and its verdict on a WebSocket request. */
#ifndef HW_RESPOND_H
#define HW_RESPOND_H

#include "h2ws.h"

/* H2WS_OK if a final response may still be given; else H2WS_CLOSED or H2WS_INVALID. */
int hw_check_answerable(const h2ws_stream *s);

/* The engine's own answer, with no fields and no body. */
int hw_respond_bare(h2ws_stream *s, int status);

/* Answers 200 and opens the tunnel. */
int hw_respond_upgrade(h2ws_stream *s, const h2ws_field *fields, size_t count);

#endif
