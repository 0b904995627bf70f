/* What an operator can see: metrics, log variables and the frame trace. */
#include "tunnel.h"

#define closes(cause) metric("h2ws_streams_closed_total{cause=\"" cause "\"}")

TEST(metrics_follow_connections_streams_and_websockets)
{
    server();
    serves(1);
    tunnel(3);
    tunnel(5);
    get(7);
    get(9);
    feed("RST_STREAM:5 CANCEL; WINDOW_UPDATE:7 0; WINDOW_UPDATE:9 0");
    output();
    equal(metric("h2ws_connections_open"), 1);
    equal(metric("h2ws_streams_open"), 1);
    equal(metric("h2ws_streams_total"), 5);
    equal(metric("h2ws_websockets_open"), 1);
    equal(metric("h2ws_websockets_total"), 2);
    equal(metric("h2ws_resets_total{direction=\"received\"}"), 1);
    equal(metric("h2ws_resets_total{direction=\"sent\"}"), 2);
    equal(closes("complete"), 1);
    equal(closes("peer_reset"), 1);
    equal(closes("stream_error"), 2);

    feed("PING:1 #8");
    equal(metric("h2ws_connection_errors_total"), 1);
    equal(closes("connection_error"), 1);
    equal(metric("h2ws_websockets_open"), 0);
}

TEST(a_dead_workers_counters_are_summed_and_its_gauges_are_not)
{
    server();
    tunnel(1);
    h2ws_metrics live = script.metrics;

    h2ws_metrics_add(&script.metrics, &live, true);
    h2ws_metrics_add(&script.metrics, &live, false);
    equal(metric("h2ws_websockets_open"), 2);
    equal(metric("h2ws_websockets_total"), 3);
    equal(metric("h2ws_connections_total"), 3);
    script.metrics = live;
}

TEST_ONCE(the_metrics_text_fits_its_bound_and_is_cut_like_snprintf)
{
    char page[H2WS_METRICS_TEXT], cut[20];
    h2ws_metrics huge;

    memset(&huge, 0xff, sizeof(huge));
    size_t size = h2ws_metrics_format(&huge, page, sizeof(page));

    equal(size, strlen(page));
    equal(page[size - 1], '\n');
    holds(strstr(page, "# TYPE h2ws_websockets_open gauge\n"
                       "h2ws_websockets_open 18446744073709551615\n"));
    equal(occurrences(page, "_total counter\n"), occurrences(page, " counter\n"));
    equal(h2ws_metrics_format(&huge, NULL, 0), size);
    equal(h2ws_metrics_format(&huge, cut, sizeof(cut)), size);
    same_text(cut, text("%.19s", page));
}

TEST_ONCE(the_log_and_the_metrics_are_optional)
{
    server();
    h2ws_conn_free(script.conn);
    script.system.log = NULL;
    script.system.metrics = NULL;
    script.conn = h2ws_conn_new(H2WS_SERVER, &script.system, &script);
    set(H2WS_OPT_TRACE, 1);
    greet("");
    feed("PING:1 #8");
    ends_with(0, "PROTOCOL_ERROR");
}

/* The values that apply, as "name=value name=value". */
static const char *
variables(uint32_t id)
{
    static sheet list;
    char value[H2WS_VARIABLE_SIZE];
    unsigned index = 0;

    sheet_clear(&list);
    for (; h2ws_variable_name(index); index++) {
        int size = (int)h2ws_stream_variable(stream(id), index, value);

        if (size > 0) {
            sheet_print(&list, "%s%s=%.*s", index ? " " : "", h2ws_variable_name(index), size,
                        value);
        }
    }
    equal(h2ws_stream_variable(stream(id), index, value), 0);
    return (const char *)list.data;
}

static void
ended(const char *reason, const char *by)
{
    const char *expected = text("stream_id=1 end_reason=%s ended_by=%s", reason, by);

    same_text(text("%.*s", (int)strlen(expected), variables(1)), expected);
}

TEST(variables_describe_a_request_as_if_it_were_released_now)
{
    server();
    get(1);
    same_text(variables(1), "stream_id=1 end_reason=host_reset ended_by=server");
    respond(1, 200, "", H2WS_NO_BODY);
    same_text(variables(1), "stream_id=1 end_reason=complete ended_by=server");
}

TEST(variables_say_why_a_stream_ended_and_who_ended_it)
{
    const char *rows[][3] = {{"RST_STREAM:1 CANCEL", "peer_reset", "client"},
                             {"WINDOW_UPDATE:1 0", "stream_error", "server"},
                             {"PING:1 #8", "connection_error", "server"},
                             {"GOAWAY 0 INTERNAL_ERROR", "connection_error", "client"},
                             {"PING #8", "connection_lost", "client"},
                             {"DATA:1 (CLOSE 1000)", "connection_lost", "client"},
                             {"DATA:1 (OP3)", "ws_error", "server"},
                             {"DATA:1 (TEXT #11)", "ws_too_big", "server"}};

    for (size_t i = 0; i < COUNT(rows); i++) {
        server_with(H2WS_OPT_MAX_MESSAGE, 10);
        tunnel(1);
        feed("%s", in_row(rows[i][0]));
        h2ws_conn_lost(script.conn);
        ended(rows[i][1], rows[i][2]);
        pull_log();
    }
}

TEST(variables_tell_a_drain_from_a_backend_that_left)
{
    server_with(H2WS_OPT_DRAIN, 1);
    tunnel(1);
    h2ws_conn_shutdown(script.conn, true);
    elapse(1);
    ended("ws_drain", "server");

    server();
    tunnel(1);
    end_body(1);
    ended("ws_no_close", "backend");

    server();
    tunnel(1);
    feed("DATA:1 END_STREAM");
    ended("ws_no_close", "client");
}

TEST(variables_name_the_rule_that_closed_a_websocket)
{
    server();
    tunnel_under(1, .rate = 1, .rate_closes = true);
    feed("DATA:1 (TEXT) (TEXT); DATA:1 END_STREAM (CLOSE 1008)");
    output();
    same_text(variables(1), "stream_id=1 end_reason=ws_too_fast ended_by=server ws_close_code=1008 "
                            "ws_messages_in=1 ws_messages_out=0 ws_bytes_in=20 ws_bytes_out=4");
    logged(WARN, "is closed");

    server();
    tunnel_under(1, .drain = 1, .drain_code = H2WS_ABRUPT);
    h2ws_conn_shutdown(script.conn, true);
    elapse(1);
    output();
    feed("RST_STREAM:1 CANCEL");
    same_text(variables(1), "stream_id=1 end_reason=ws_drain ended_by=server ws_close_code=1006 "
                            "ws_messages_in=0 ws_messages_out=0 ws_bytes_in=0 ws_bytes_out=0");
}

TEST(variables_tell_the_hosts_timeout_from_a_backend_that_left)
{
    const char *rows[] = {"PING #8", "DATA:1 (CLOSE 1000)"};

    EACH (before, rows) {
        server();
        tunnel(1);
        feed("%s", before);
        h2ws_stream_note_timeout(stream(1));
        end_body(1);
        output();
        h2ws_conn_lost(script.conn);
        ended("timeout", "server");
    }
}

TEST(a_client_that_leaves_behind_the_end_has_ended_nothing)
{
    const char *rows[] = {"RST_STREAM:1 CANCEL", "PING #8"};

    EACH (after, rows) {
        server();
        tunnel(1);
        end_body(1);
        sends("DATA:1 END_STREAM");
        feed("%s", after);
        h2ws_conn_lost(script.conn);
        ended("ws_no_close", "backend");
        equal(info(1, CLOSE_CODE), 0);
    }
}

static sheet stream_lines;

/* The script's record of a stream starts with its id. */
static void
log_stream(void *user, h2ws_log_level level, const char *line)
{
    sheet_print(&stream_lines, "%u %d %s\n", *(const uint32_t *)user, level, line);
}

static void
server_with_stream_log(void)
{
    server();
    script.system.log_stream = log_stream;
    sheet_clear(&stream_lines);
}

#define stream_logged(id, level, line)                                                             \
    (same_text((const char *)stream_lines.data, text("%u %d %s\n", id, H2WS_LOG_##level, line)),   \
     sheet_clear(&stream_lines))

TEST(a_line_about_a_held_stream_goes_to_that_streams_log)
{
    server_with_stream_log();
    script.system.log = NULL;
    tunnel_under(1, .max_message = 1);
    tunnel_under(3, .max_message = 2);
    feed("DATA:3 (TEXT 'long')");
    stream_logged(3, WARN, "client sent a WebSocket message over 2 bytes on stream 3");
    feed("DATA:1 (TEXT 'long')");
    stream_logged(1, WARN, "client sent a WebSocket message over 1 bytes on stream 1");

    server_with_stream_log();
    get(1);
    feed("WINDOW_UPDATE:1 0");
    equal(occurrences((const char *)stream_lines.data, " on stream 1\n"), 1);
    logged_nothing();
}

TEST(a_websockets_line_goes_to_its_log_after_the_stream_has_closed)
{
    server_with_stream_log();
    tunnel_under(1, .rate = 1);
    feed("DATA:1 (TEXT 'a') (TEXT 'b'); RST_STREAM:1 CANCEL");
    reads(1, "(TEXT 'a') AGAIN");
    stream_logged(1, WARN,
                  "client sent more WebSocket messages than 1 in 1000 ms with a burst of 1, and is "
                  "slowed down on stream 1");
    logged_nothing();
}

TEST_ONCE(other_lines_go_to_the_connections_log)
{
    server_with_stream_log();
    tunnel(1);
    tunnel(3);
    h2ws_stream_set_user(stream(1), NULL);
    feed("DATA:1 (OP3)");
    logged(INFO, "plain pipe on stream 1");
    adopt(1);
    write_body(3, "(CLOSE)");
    release(3);
    feed("DATA:3 (OP3)");
    logged(INFO, "plain pipe on stream 3");
    feed("HEADERS:5 " POST "; WINDOW_UPDATE:5 0");
    logged(INFO, "on stream 5");
    feed("PING #7");
    logged(INFO, "PING");
    equal(stream_lines.size, 0);
}

TEST(variables_count_a_websockets_messages_and_bytes)
{
    server();
    tunnel(1);
    feed("DATA:1 (TEXT MORE 'a') (PING) (CONTINUE 'b') (BINARY)");
    write_body(1, "(TEXT 'abc') (CLOSE 4001)");
    feed("DATA:1 (CLOSE 1000)");
    same_text(variables(1), "stream_id=1 end_reason=complete ended_by=backend ws_close_code=4001 "
                            "ws_messages_in=2 ws_messages_out=1 ws_bytes_in=34 ws_bytes_out=9");
}

TEST(a_stream_counts_its_blocks_and_payload)
{
    server();
    feed("HEADERS:1 <838784 01 01> 'a'; DATA:1 PADDED <01> 'abc' <00>; HEADERS:1 END_STREAM <90>");
    events("HEAD:1; READABLE:1");
    respond(1, 200, "", 0);
    write_body(1, "'hello'");
    equal(info(1, BYTES_OUT), 0);
    output();
    equal(info(1, HEAD_IN), 7);
    equal(info(1, BYTES_IN), 3);
    equal(info(1, HEAD_OUT), 1);
    equal(info(1, BYTES_OUT), 5);
    equal(info(1, CLOSE_CODE) + info(1, MESSAGES_IN) + info(1, MESSAGES_OUT), 0);
    equal(h2ws_stream_info(stream(1), (h2ws_info)1000), 0);
}

TEST(the_trace_has_one_line_for_each_frame)
{
    server();
    set(H2WS_OPT_TRACE, 1);
    feed("HEADERS:1 " POST "; DATA:1 END_STREAM 'secret'; PING #8; UNKNOWN; WINDOW_UPDATE:1 7");
    events("HEAD:1; READABLE:1");
    respond(1, 200, "", 0);
    offer(1, 3);
    output();
    release(1);
    feed("GOAWAY 0 NO_ERROR");
    output();
    same_text(pull_log(), "TRACE recv HEADERS stream=1 length=9 END_HEADERS\n"
                          "TRACE recv DATA stream=1 length=6 END_STREAM\n"
                          "TRACE recv PING stream=0 length=8\n"
                          "TRACE recv unknown stream=0 length=0\n"
                          "TRACE recv WINDOW_UPDATE stream=1 length=4 increment=7\n"
                          "TRACE send PING stream=0 length=8 ACK\n"
                          "TRACE send HEADERS stream=1 length=1 END_HEADERS\n"
                          "TRACE send DATA stream=1 length=3\n"
                          "TRACE recv GOAWAY stream=0 length=8 last=0 error=NO_ERROR\n"
                          "TRACE send RST_STREAM stream=1 length=4 error=INTERNAL_ERROR\n");
}

TEST_ONCE(every_error_and_cause_has_a_name)
{
    for (const word *code = error_codes; code->text; code++) {
        same_text(h2ws_error_name(code->value), code->text);
    }
    holds(*h2ws_error_name(H2WS_HTTP_1_1_REQUIRED + 1) && *h2ws_error_name(UINT32_MAX));
    same_text(h2ws_cause_name(H2WS_CAUSE_UNSUPPORTED + 1), "unknown");
}
