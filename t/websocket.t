use Test::H2WS 'no_plan';

run_tests();

__DATA__

=== TEST 1: messages, fragments and control frames pass both ways
--- websocket
> text "hello"
> binary MORE "a"*300
> ping "p"
> continuation "b"
backend< text "hello"
backend< binary MORE "a"*300
backend< ping "p"
backend< continuation "b"
backend> pong "p"
backend> binary "z"*40000
< pong "p"
< binary "z"*40000

=== TEST 2: a request is served beside an open socket
--- websocket
> HEADERS 3 END_STREAM HEAD /
< HEADERS 3 END_STREAM :status=200
> text "still here"
backend< text "still here"

=== TEST 3: a reset delivers the last messages, then Close 1001, and sends the client nothing
--- websocket
> text "last"
> RST_STREAM 1 CANCEL
backend< text "last"
backend< close 1001
backend< EOF

=== TEST 4: a reset after the client's Close adds no second one
--- websocket
> close 1000
> RST_STREAM 1 CANCEL
backend< close 1000
backend< EOF

=== TEST 5: a reset inside a frame adds no Close
--- websocket
> DATA 1 "\x81\x85\0\0\0\0he"
backend< "\x81\x85\0\0\0\0he"
> RST_STREAM 1 CANCEL
backend< EOF

=== TEST 6: a lost connection delivers the last messages, and no Close
--- websocket
> text "last"
> EOF
backend< text "last"
backend< EOF

=== TEST 7: the client closes first
--- websocket
> close 1000
backend< close 1000
backend> close 1000
< close 1000
< END_STREAM
> DATA 1 END_STREAM
backend< EOF

=== TEST 8: the backend closes first, and END_STREAM waits for the client's Close
--- websocket
backend> close 4000
< close 4000
< nothing
> close 4000
backend< close 4000
< END_STREAM

=== TEST 9: END_STREAM waits for the client's Close even when the backend has gone
--- websocket
backend> close 1001
backend> EOF
< close 1001
< nothing
> close 1001
< END_STREAM

=== TEST 10: after the client's END_STREAM the backend's output still arrives
--- websocket
> text "question"
> DATA 1 END_STREAM
backend< text "question"
backend< nothing
backend> text "answer"
backend> EOF
< text "answer"
< END_STREAM

=== TEST 11: in strict mode an unmasked frame gets Close 1002, and does not reach the backend
--- http_config
h2ws_strict on;
--- websocket
> DATA 1 "\x81\x02hi"
< close 1002
backend< close 1002
> EOF

=== TEST 12: h2ws_max_message counts across fragments
--- config
h2ws_max_message 1k;
--- websocket
> binary "a"*1024
backend< binary "a"*1024
> binary MORE "a"*1000
backend< binary MORE "a"*1000
> continuation "a"*25
< close 1009
> EOF
backend< close 1009
backend< EOF
--- error_log
client sent a WebSocket message over 1024 bytes

=== TEST 13: h2ws_ping pings a silent client
--- config
h2ws_ping 1s;
--- websocket
< ping ~"^"
> EOF
backend< EOF

=== TEST 14: a reload keeps the socket open
--- websocket
reload
< GOAWAY 0 2147483647 NO_ERROR
< PING 0
< GOAWAY 0 1 NO_ERROR
> text "after"
backend< text "after"
backend> text "reload"
< text "reload"

=== TEST 15: with h2ws_drain a reload sends Close 1012, and the client's last message passes
--- config
h2ws_drain 200ms;
--- websocket
reload
< GOAWAY 0 2147483647 NO_ERROR
< PING 0
< GOAWAY 0 1 NO_ERROR
< close 1012
> text "last"
> close 1012
backend< text "last"
backend< close 1012
backend> close 1012
< END_STREAM
> DATA 1 END_STREAM
< EOF
backend< EOF

=== TEST 16: the log has the close code and the messages each way
--- http_config
log_format ws 'stream $h2ws_stream_id: $h2ws_ws_close_code, $h2ws_ws_messages_in in, $h2ws_ws_messages_out out';
--- config
access_log logs/access.log ws;
--- websocket
> text "one"
> text "two"
> close 4001
backend< text "one"
backend< text "two"
backend< close 4001
backend> text "three"
backend> close 4001
backend> EOF
< text "three"
< close 4001
< END_STREAM
--- access_log
stream 1: 4001, 2 in, 1 out

=== TEST 17: an unmasked frame and an unusual close code pass unchanged
--- websocket
> DATA 1 "\x81\x02hi"
backend< "\x81\x02hi"
backend> close 401
< close 401
> close 401
backend< close 401
< END_STREAM

=== TEST 18: bytes that are no frames pass, and a reset adds no Close to them
--- websocket
> DATA 1 "SSH-2.0-test"
backend< "SSH-2.0-test"
> RST_STREAM 1 CANCEL
backend< EOF

=== TEST 19: under h2ws_max_message they get Close 1002
--- config
h2ws_max_message 1k;
--- websocket
> DATA 1 "SSH-2.0-test"
< close 1002
backend< close 1002
> EOF

=== TEST 20: h2ws_message_rate with close sends 1008 both ways
--- config
h2ws_message_rate 1/m burst=2 close;
--- websocket
> text "one"
> text "two"
> text "three"
< close 1008
backend< text "one"
backend< text "two"
backend< close 1008
> EOF
--- error_log
client sent more WebSocket messages than 1 in 60000 ms with a burst of 2
