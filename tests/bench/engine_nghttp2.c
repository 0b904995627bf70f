/* nghttp2 at its fastest: it copies no field and no body, and keeps no priority tree. */
#include <string.h>

#include "engine.h"

enum { FRAME_HEAD = 9 };

static size_t answered;

static ssize_t
send_bytes(nghttp2_session *session, const uint8_t *data, size_t size, int flags, void *user)
{
    (void)session, (void)flags, (void)user;
    memcpy(sink.data + sink.size, data, size);
    sink.size += size;
    return (ssize_t)size;
}

static int
send_body(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *head, size_t size,
          nghttp2_data_source *source, void *user)
{
    (void)frame, (void)source;
    send_bytes(session, head, FRAME_HEAD, 0, user);
    send_bytes(session, body, size, 0, user);
    return 0;
}

static ssize_t
offer_body(nghttp2_session *session, int32_t id, uint8_t *buffer, size_t size, uint32_t *flags,
           nghttp2_data_source *source, void *user)
{
    (void)session, (void)id, (void)buffer, (void)size, (void)source, (void)user;
    *flags = NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_COPY;
    return BODY_SIZE;
}

static int
answer_request(nghttp2_session *session, const nghttp2_frame *frame, void *user)
{
    nghttp2_data_provider provider = {.read_callback = offer_body};

    (void)user;
    return frame->hd.type != NGHTTP2_HEADERS
               ? 0
               : nghttp2_submit_response(session, frame->hd.stream_id,
                                         responses[answered++ % RESPONSES].theirs, RESPONSE_FIELDS,
                                         &provider);
}

static void *
open_conn(void)
{
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS},
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1}};
    nghttp2_session_callbacks *callbacks;
    nghttp2_session *session;

    require(nghttp2_session_callbacks_new(&callbacks) == 0, "callbacks");
    nghttp2_session_callbacks_set_send_callback(callbacks, send_bytes);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, send_body);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, answer_request);
    require(nghttp2_session_server_new(&session, callbacks, NULL) == 0, "session");
    nghttp2_session_callbacks_del(callbacks);
    require(nghttp2_submit_settings(session, 0, settings, 2) == 0, "settings");
    answered = 0;
    return session;
}

static void
close_conn(void *session)
{
    nghttp2_session_del(session);
}

static void
serve(void *session, const uint8_t *input, size_t size)
{
    require(nghttp2_session_mem_recv(session, input, size) == (ssize_t)size, "receive");
    require(nghttp2_session_send(session) == 0, "send");
}

static size_t
encode(size_t count)
{
    nghttp2_hd_deflater *encoder;
    size_t total = 0;

    require(nghttp2_hd_deflate_new(&encoder, 4096) == 0, "encoder");
    for (size_t i = 0; i < count; i++) {
        ssize_t size = nghttp2_hd_deflate_hd(encoder, sink.data, sizeof(sink.data),
                                             responses[i % RESPONSES].theirs, RESPONSE_FIELDS);

        require(size > 0, "encode");
        total += size;
    }
    nghttp2_hd_deflate_del(encoder);
    return total;
}

static size_t
decode(const recording *blocks)
{
    nghttp2_hd_inflater *decoder;
    size_t total = 0;

    require(nghttp2_hd_inflate_new(&decoder) == 0, "decoder");
    for (size_t i = 0, at = 0; i < blocks->count; i++) {
        for (int flags = 0; !(flags & NGHTTP2_HD_INFLATE_FINAL);) {
            nghttp2_nv field;
            ssize_t used = nghttp2_hd_inflate_hd2(decoder, &field, &flags, blocks->data + at,
                                                  blocks->ends[i] - at, 1);

            require(used >= 0, "decode");
            at += used;
            total += flags & NGHTTP2_HD_INFLATE_EMIT ? field.namelen + field.valuelen : 0;
        }
        nghttp2_hd_inflate_end_headers(decoder);
    }
    nghttp2_hd_inflate_del(decoder);
    return total;
}

const contender nghttp2_contender = {open_conn, close_conn, serve, encode, decode};
