/* Turns what is queued into frames, at the last moment. */
#ifndef HW_SEND_H
#define HW_SEND_H

#include "h2/hpack/hpack.h"

typedef struct {
    hw_hpack_encoder encoder;
    hw_buffer committed; /* the rest of something that has begun to leave */
    struct {
        h2ws_stream *stream; /* NULL unless the host may fill it */
        uint8_t *frame;
        size_t size, padding;
    } gap;
} hw_sender;

void hw_sender_init(h2ws_conn *c);
void hw_sender_free(h2ws_conn *c);

/* Bytes that go before all others. False without memory. */
bool hw_sender_commit(h2ws_conn *c, const uint8_t *bytes, size_t size);

/* Obeys the peer's SETTINGS_HEADER_TABLE_SIZE. */
void hw_sender_limit_table(h2ws_conn *c, uint32_t size);

/* Withdraws the gap: any, or only this stream's. */
void hw_sender_drop_gap(h2ws_conn *c);
void hw_sender_forget(h2ws_stream *s);

/* Drops all that has begun to leave. */
void hw_sender_stop(h2ws_conn *c);

#endif
