/* The SETTINGS of both sides (RFC 9113 6.5). */
#ifndef HW_SETTINGS_H
#define HW_SETTINGS_H

#include "h2ws.h"

typedef struct {
    uint64_t sent_at;
    uint32_t round_trip; /* how long our SETTINGS took to be acknowledged */
    uint32_t peer_window, peer_frame_size, peer_max_streams, peer_header_list;
    bool peer_takes_push, peer_takes_connect;
    bool received;           /* the peer's first */
    bool sent, acknowledged; /* ours */
} hw_settings;

void hw_settings_init(h2ws_conn *c);

/* Fixes our settings and queues the preface. */
void hw_settings_send(h2ws_conn *c);

/* The peer's preface is over. */
void hw_settings_begin(h2ws_conn *c);
void hw_settings_receive(h2ws_conn *c, const uint8_t *payload);

#endif
