/*
 * Frames as text, for both what a test sends and what it expects. Frames are separated by "; ".
 *
 *   HEADERS:1 END_STREAM [:status: 200][x-a: 1]; DATA:3 'abc'; GOAWAY 3 NO_ERROR
 *
 * A frame is its type, ":" and the stream unless that is 0, its flags, and pieces of payload:
 *
 *   'abc'  <00ff>  #100   text, hexadecimal, and 100 bytes of FILLER
 *   7  CANCEL             32 bits
 *   ENABLE_PUSH=0         a setting
 *   [name: value]         a field, by nghttp2's HPACK; [!name: value] is never indexed. It may hold
 *                         #100, and \0 for NUL
 *   (TEXT 'hi')           a WebSocket frame, masked as its direction demands, or the other way
 *                         with MISMASK; also (CLOSE 1000 'bye'), (BINARY MORE RSV1 #3),
 *                         (CONTINUE #3), (OP3)
 *
 * END_HEADERS and FIN are implied, and MORE leaves them out. Input that is too large for one frame
 * is split, unless it says WHOLE. UNKNOWN is a type that no RFC defines, and FLAGS sets each flag
 * that none defines.
 */
#ifndef NOTATION_H
#define NOTATION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <nghttp2/nghttp2.h>

#include "../codec/h2_frame.h"
#include "h2ws.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define FILLER '~'

/* Static storage, so that a failed check can leave a test at any point. `data` ends with a NUL. */
typedef struct {
    size_t size;
    uint8_t data[1 << 21];
} sheet;

void sheet_clear(sheet *to);
void sheet_add(sheet *to, const void *data, size_t size);
void sheet_print(sheet *to, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For a writer that fills the sheet itself: room for `most` bytes, and then how many it used. */
uint8_t *sheet_room(sheet *to, size_t most);
void sheet_grow(sheet *to, size_t size);

/* A vocabulary ends with a NULL text. */
typedef struct {
    const char *text;
    unsigned value;
} word;

extern const word frame_types[], error_codes[], setting_ids[], ws_opcodes[];

void compile_frames(sheet *to, const char *text, nghttp2_hd_deflater *encoder, bool masked);
void compile_bytes(sheet *to, const char *text, bool masked);

/* The result lasts until the next call. */
const h2ws_field *compile_fields(const char *text);
size_t count_fields(const char *text);

/* Renders the whole frames in `data`, and returns their size. */
size_t render_frames(sheet *to, const uint8_t *data, size_t size, nghttp2_hd_inflater *decoder,
                     bool masked);
void render_bytes(sheet *to, const uint8_t *data, size_t size, bool masked);
void render_plain(sheet *to, const uint8_t *data, size_t size);
void render_word(sheet *to, const word *words, uint64_t value);
void render_field(sheet *to, h2ws_text name, h2ws_text value, bool secret);
void render_head(sheet *to, const h2ws_head *head);

/* Starts the next item of a list. */
void render_separator(sheet *to);

#endif
