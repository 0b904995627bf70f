/* The HTTP/2 frame layout and its constants (RFC 9113 sections 4 and 6). */
#ifndef HW_FRAME_H
#define HW_FRAME_H

#include "base/bytes.h"
#include "h2ws.h"

#define HW_PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

enum {
    HW_FRAME_HEADER = 9,
    HW_FRAME_PAYLOAD = 16384, /* the most that we accept, and that every peer does */
    HW_FRAME_PAYLOAD_MOST = 0xffffff,
    HW_DEFAULT_WINDOW = 65535,
    HW_MAX_WINDOW = INT32_MAX,
    HW_MAX_ID = INT32_MAX
};

enum {
    HW_DATA,
    HW_HEADERS,
    HW_PRIORITY,
    HW_RST_STREAM,
    HW_SETTINGS,
    HW_PUSH_PROMISE,
    HW_PING,
    HW_GOAWAY,
    HW_WINDOW_UPDATE,
    HW_CONTINUATION,
    HW_PRIORITY_UPDATE = 16
};

enum { HW_ACK = 1, HW_END_STREAM = 1, HW_END_HEADERS = 4, HW_PADDED = 8, HW_HAS_PRIORITY = 32 };

enum {
    HW_SET_TABLE_SIZE = 1,
    HW_SET_PUSH,
    HW_SET_MAX_STREAMS,
    HW_SET_WINDOW,
    HW_SET_FRAME_SIZE,
    HW_SET_HEADER_LIST,
    HW_SET_CONNECT_PROTOCOL = 8,
    HW_SET_NO_OLD_PRIORITIES
};

typedef struct {
    uint32_t length, id;
    uint8_t type, flags;
} hw_frame;

/* An id or an increment, without the reserved bit. */
static inline uint32_t
hw_get31(const uint8_t *p)
{
    return hw_get32(p) & INT32_MAX;
}

static inline hw_frame
hw_frame_read(const uint8_t *p)
{
    return (hw_frame){hw_get32(p) >> 8, hw_get31(p + 5), p[3], p[4]};
}

/* Writes the header, and returns where the payload goes. */
static inline uint8_t *
hw_frame_write(uint8_t *p, hw_frame f)
{
    hw_put32(p, f.length << 8 | f.type);
    p[4] = f.flags;
    hw_put32(p + 5, f.id);
    return p + HW_FRAME_HEADER;
}

const char *hw_frame_name(unsigned type);

#endif
