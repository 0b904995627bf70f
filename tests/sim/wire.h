/* HTTP/2 frames, read and written without the engine's code. HPACK is nghttp2's. */
#ifndef WIRE_H
#define WIRE_H

#include <nghttp2/nghttp2.h>

#include "support.h"

enum {
    DATA,
    HEADERS,
    PRIORITY,
    RST_STREAM,
    SETTINGS,
    PUSH_PROMISE,
    PING,
    GOAWAY,
    WINDOW_UPDATE,
    CONTINUATION
};
enum { ACK = 1, END_STREAM = 1, END_HEADERS = 4, PADDED = 8, HAS_PRIORITY = 32 };
enum { ENABLE_PUSH = 2, MAX_CONCURRENT_STREAMS = 3, INITIAL_WINDOW_SIZE = 4 };
enum { FRAME_HEADER = 9, DEFAULT_WINDOW = 65535, DEFAULT_FRAME = 16384, MAX_ID = 0x7fffffff };

/* A header block is one frame here, whatever number of CONTINUATION frames carried it. */
typedef struct frame {
    struct frame *next;
    uint8_t type, flags;
    uint32_t id;
    bytes payload;
    bytes fields;   /* decoded: a name, NUL, a value, NUL, and so on */
    size_t padding; /* with its length byte; not in `payload` */
    uint64_t begun; /* the step in which its first byte left the engine */
} frame;

frame *frame_new(uint8_t type, uint8_t flags, uint32_t id);
frame *frame_with_number(uint8_t type, uint32_t id, uint32_t number);
void frame_free(frame *f);
void frame_add_field(frame *f, const char *name, const char *value);
const char *frame_field(const frame *f, const char *name);
uint32_t frame_number(const frame *f, size_t offset);
void frame_trace(const frame *f, const char *who, const char *verb);

/* Replaces the payload with the fields, encoded. */
void frame_deflate(frame *f, nghttp2_hd_deflater *deflater);

/* Appends the frame's bytes. A header block is cut into frames at random. */
void frame_write(const frame *f, bytes *to);
void write_frame(bytes *to, uint8_t type, uint8_t flags, uint32_t id, const void *data,
                 size_t size);

/* Turns an engine's output into frames, and fails on any that is malformed. */
typedef struct {
    nghttp2_hd_inflater *inflater;
    size_t preface;      /* bytes of it that are still due */
    bytes partial;       /* of the next frame */
    uint64_t begun;      /* for that frame */
    frame *block;        /* a header block that is not whole yet */
    frame *first, *last; /* whole, and not yet taken */
} reader;

void reader_start(reader *r, h2ws_role writer);
void reader_add(reader *r, const uint8_t *data, size_t size, uint64_t step);
frame *reader_take(reader *r);
bool reader_between_frames(const reader *r);
void reader_stop(reader *r);

#endif
