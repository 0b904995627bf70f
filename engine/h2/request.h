/* Streams that we open: a client's requests and a server's pushes. */
#ifndef HW_REQUEST_H
#define HW_REQUEST_H

#include "h2ws.h"

/* h2ws_conn_request(), or with `websocket` an extended CONNECT whose frames the engine follows. */
int hw_request(h2ws_conn *c, const h2ws_field *fields, size_t count, unsigned flags, bool websocket,
               h2ws_stream **stream);

/* The next stream whose first frame may go, now opened; or NULL. */
h2ws_stream *hw_request_open_next(h2ws_conn *c);

#endif
