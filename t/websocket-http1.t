use Test::H2WS 'no_plan';

run_tests();

__DATA__

=== TEST 1: messages, fragments and control frames pass both ways
--- upgrade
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

=== TEST 2: the log has the ending, the messages and the bytes each way
--- http_config
log_format ws '$h2ws_stream_id $h2ws_end_reason by $h2ws_ended_by: $h2ws_ws_close_code, '
              '$h2ws_ws_messages_in in $h2ws_ws_bytes_in, $h2ws_ws_messages_out out $h2ws_ws_bytes_out';
--- config
access_log logs/access.log ws;
--- upgrade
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
< EOF
--- access_log
- complete by client: 4001, 2 in 26, 1 out 11

=== TEST 3: a lost connection delivers the last message, and no Close
--- http_config
log_format ws '$h2ws_end_reason by $h2ws_ended_by: $h2ws_ws_close_code';
--- config
access_log logs/access.log ws;
--- upgrade
> text "last"
> EOF
backend< text "last"
backend< EOF
backend> EOF
--- access_log
connection_lost by client: -

=== TEST 4: h2ws_ping pings a silent client, and gives it up without an answer
--- http_config
log_format ws '$h2ws_end_reason by $h2ws_ended_by: $h2ws_ws_close_code';
--- config
access_log logs/access.log ws;
h2ws_ping 100ms;
--- upgrade
< ping ~"^"
< EOF
backend< EOF
backend> EOF
--- error_log
client did not answer a WebSocket Ping within 100 ms
--- access_log
timeout by server: -

=== TEST 5: h2ws_max_message counts across fragments
--- http_config
log_format ws '$h2ws_end_reason by $h2ws_ended_by: $h2ws_ws_close_code';
--- config
access_log logs/access.log ws;
h2ws_max_message 1k;
--- upgrade
> binary "a"*1024
backend< binary "a"*1024
> binary MORE "a"*1000
backend< binary MORE "a"*1000
> continuation "a"*25
< close 1009
> EOF
backend< close 1009
backend< EOF
backend> EOF
--- error_log
client sent a WebSocket message over 1024 bytes
--- access_log
ws_too_big by server: 1009

=== TEST 6: h2ws_message_rate holds a message back
--- config
h2ws_message_rate 1/m;
--- upgrade
> text "one"
> text "two"
backend< text "one"
backend< nothing
backend> text "the other way is free"
< text "the other way is free"
backend> EOF
< EOF
--- error_log
client sent more WebSocket messages than 1 in 60000 ms with a burst of 1

=== TEST 7: with close it sends 1008 both ways
--- http_config
log_format ws '$h2ws_end_reason by $h2ws_ended_by: $h2ws_ws_close_code';
--- config
access_log logs/access.log ws;
h2ws_message_rate 1/m burst=2 close;
--- upgrade
> text "one"
> text "two"
> text "three"
< close 1008
> EOF
backend< text "one"
backend< text "two"
backend< close 1008
backend< EOF
backend> EOF
--- error_log
client sent more WebSocket messages than 1 in 60000 ms with a burst of 2
--- access_log
ws_too_fast by server: 1008

=== TEST 8: with h2ws_drain a reload sends Close 1012, and the client's last message passes
--- http_config
log_format ws '$h2ws_end_reason by $h2ws_ended_by: $h2ws_ws_close_code';
--- config
access_log logs/access.log ws;
h2ws_drain 100ms;
--- upgrade
reload
< close 1012
> text "last"
> close 1012
backend< text "last"
backend< close 1012
backend> close 1012
backend> EOF
< EOF
--- access_log
ws_drain by server: 1012

=== TEST 9: an abrupt drain sends the client no Close, and the backend 1001
--- config
h2ws_drain 100ms abrupt;
--- upgrade
reload
< EOF
backend< close 1001
backend< EOF
backend> EOF

=== TEST 10: bytes that are no frames pass
--- upgrade
> "SSH-2.0-client"
backend< "SSH-2.0-client"
backend> "SSH-2.0-server"
< "SSH-2.0-server"
