/* Input. The handlers for each kind of frame find its header in `c->reader.frame`. */
#ifndef HW_RECEIVE_H
#define HW_RECEIVE_H

#include "h2/frame.h"
#include "h2/hpack/decode.h"

/* ---- frames.c: cuts the input into frames, wherever it was split ---- */

typedef struct {
    hw_buffer partial; /* a payload that is not DATA, until it is whole */
    hw_frame frame;
    uint32_t left, padding; /* of that frame */
    uint8_t preface_left, header_size, header[HW_FRAME_HEADER + 1];
    bool in_frame;
    uint32_t input; /* counts the calls that have fed it */
} hw_reader;

void hw_reader_init(h2ws_conn *c);
void hw_reader_clear(h2ws_conn *c);

/* ---- data.c: a payload is passed on as it comes, so that it is copied only once ---- */

void hw_data_begin(h2ws_conn *c);
void hw_data_bytes(h2ws_conn *c, const uint8_t *data, size_t size);
void hw_data_end(h2ws_conn *c);

/* The peer's END_STREAM, on whichever frame. */
void hw_peer_ended(h2ws_stream *s);

/* ---- block.c: puts a header block together, and decides from its stream what it is ---- */

typedef struct {
    hw_hpack_table decoder;
    hw_buffer bytes;
    hw_frame frame;    /* the HEADERS of an unfinished block; id 0 without one */
    uint64_t began_at; /* when the preface or that block began, or H2WS_NEVER */
    uint64_t requests;
    uint32_t continuations;
    bool self_dependent;
} hw_block;

void hw_block_init(h2ws_conn *c);
void hw_block_clear(h2ws_conn *c);
void hw_block_free(h2ws_conn *c);
void hw_receive_headers(h2ws_conn *c, const uint8_t *payload);
void hw_receive_continuation(h2ws_conn *c, const uint8_t *payload);

/* The header timeout: it starts for a block that a read left unfinished, and for the preface. */
void hw_block_watch(h2ws_conn *c);
void hw_block_preface_done(h2ws_conn *c);
void hw_block_expire(h2ws_conn *c, uint64_t now);

/* ---- head.c: a decoded block as a request, a response or trailers ---- */

/* What the peer's head has said, and what the request means for it. */
typedef struct {
    int64_t length;      /* once it has `arrived`: the DATA bytes that must come in all, or -1 */
    uint64_t block_size; /* of all its header blocks */
    uint64_t arrived_at; /* of a request: since when it has waited to be shown to the host */
    uint8_t interim;     /* 1xx responses so far */
    bool arrived;        /* the request, or the final response */
    bool admitted;       /* the request is the host's to answer */
    bool connect;        /* the request's method is CONNECT, and no response has refused that */
    bool head_request;   /* it is HEAD */
} hw_peer_head;

/* RFC 9113 8.1.1. The fault is in words that follow "sent". */
void hw_stream_malformed(h2ws_stream *s, const char *fault);

/* Notes the method of a request, whichever side makes it. */
void hw_note_method(h2ws_stream *s, h2ws_text method);

/* Both take `head`, which is NULL if it passed the size limit. */
void hw_receive_request(h2ws_conn *c, hw_head *head, size_t block_size);
void hw_receive_later_head(h2ws_stream *s, hw_head *head, size_t block_size);

/* ---- control.c: every other frame ---- */

void hw_receive_control(h2ws_conn *c, const uint8_t *payload);

#endif
