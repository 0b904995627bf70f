/* The handlers for each kind of frame. They find its header in `c->frame`. */
#ifndef HW_RECEIVE_H
#define HW_RECEIVE_H

#include "h2/connection.h"

/* receive_data.c. A payload is passed on as it comes, so that it is copied only once. */
void hw_data_begin(h2ws_conn *c);
void hw_data_bytes(h2ws_conn *c, const uint8_t *data, size_t size);
void hw_data_end(h2ws_conn *c);

/* The peer's END_STREAM, on whichever frame. */
void hw_peer_ended(h2ws_stream *s);

/* receive_block.c: HEADERS and CONTINUATION. */
void hw_receive_headers(h2ws_conn *c, const uint8_t *payload);
void hw_receive_continuation(h2ws_conn *c, const uint8_t *payload);

/* receive_head.c. Both take `head`, which is NULL if it passed the size limit. */
void hw_receive_request(h2ws_conn *c, hw_head *head, size_t block_size);
void hw_receive_later_head(h2ws_stream *s, hw_head *head);

/* receive_control.c: every other frame. */
void hw_receive_control(h2ws_conn *c, const uint8_t *payload);

#endif
