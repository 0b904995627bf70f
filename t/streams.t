use Test::H2WS 'no_plan';

run_tests();

__DATA__

=== TEST 1: a reset in the same read as HEADERS hides the request
--- frames
> HEADERS 1 END_STREAM GET /app
> RST_STREAM 1 CANCEL
backend< nothing

=== TEST 2: a reset ends the backend's request, and is logged as 499
--- frames
> HEADERS 1 END_STREAM GET /app
backend< request
> RST_STREAM 1 CANCEL
backend< EOF
--- access_log
"GET /app HTTP/2.0" 499

=== TEST 3: a reset drops the rest of the response
--- config
location = /t { return 200 "0123456789"; }
--- frames
> SETTINGS 0 INITIAL_WINDOW_SIZE=4
> HEADERS 1 END_STREAM GET /t
< HEADERS 1 :status=200
< DATA 1 "0123"
> WINDOW_UPDATE 1 100
> RST_STREAM 1 CANCEL

=== TEST 4: HEADERS on a stream reset in this read is decoded and dropped
--- config
location = /t { return 200 "$http_x_kept"; }
--- frames
> HEADERS 1 POST /app
> RST_STREAM 1 CANCEL
> HEADERS 1 END_STREAM MORE GET /app
> CONTINUATION 1 +x-kept=yes
> HEADERS 3 END_STREAM GET /t @62
< HEADERS 3 :status=200
< DATA 3 END_STREAM "yes"
backend< nothing

=== TEST 5: HEADERS on a stream reset earlier is decoded and dropped
--- config
location = /t { return 200 "$http_x_kept"; }
--- frames
> HEADERS 1 POST /app
< nothing
> RST_STREAM 1 CANCEL
< nothing
> HEADERS 1 END_STREAM MORE GET /app
> CONTINUATION 1 +x-kept=yes
> HEADERS 3 END_STREAM GET /t @62
< HEADERS 3 :status=200
< DATA 3 END_STREAM "yes"
backend< nothing

=== TEST 6: HEADERS on an answered stream, and on a skipped id, is decoded and dropped
--- config
location = /t { return 200 "$http_x_a $http_x_b"; }
--- frames
> HEADERS 3 END_STREAM HEAD /
< HEADERS 3 END_STREAM :status=200
> HEADERS 3 END_STREAM GET /app +x-a=answered
> HEADERS 1 END_STREAM GET /app +x-b=skipped
> HEADERS 5 END_STREAM GET /t @62 @63
< HEADERS 5 :status=200
< DATA 5 END_STREAM "answered skipped"
backend< nothing

=== TEST 7: in strict mode HEADERS on an answered stream ends the connection
--- config
h2ws_strict on;
--- frames
> HEADERS 1 END_STREAM HEAD /
< HEADERS 1 END_STREAM :status=200
> HEADERS 1 END_STREAM HEAD /
< GOAWAY 0 1 STREAM_CLOSED
< EOF

=== TEST 8: HEADERS on a half-closed stream ends the connection and the backend's request
--- frames
> HEADERS 1 END_STREAM GET /app
backend< request
> HEADERS 1 END_STREAM x-late=1
< GOAWAY 0 1 STREAM_CLOSED
< EOF
backend< EOF

=== TEST 9: DATA after END_STREAM, before the response
--- frames
> HEADERS 1 END_STREAM GET /app
backend< request
> DATA 1 "late"
< RST_STREAM 1 STREAM_CLOSED
backend< EOF

=== TEST 10: DATA after END_STREAM, after the response
--- frames
> HEADERS 1 END_STREAM HEAD /
< HEADERS 1 END_STREAM :status=200
> DATA 1 "late"
< GOAWAY 0 1 STREAM_CLOSED
< EOF

=== TEST 11: malformed requests cost their streams and reach no backend
--- frames
> HEADERS 1 END_STREAM GET /app x-a="1\r\nx-b: 2"
> HEADERS 3 END_STREAM GET /app :status=200
> HEADERS 5 END_STREAM GET /app Upper=1
> HEADERS 7 END_STREAM GET /app x-a="1\n"
> HEADERS 9 END_STREAM POST /app content-length=5
> HEADERS 11 END_STREAM HEAD /
< RST_STREAM 1 PROTOCOL_ERROR
< RST_STREAM 3 PROTOCOL_ERROR
< RST_STREAM 5 PROTOCOL_ERROR
< RST_STREAM 7 PROTOCOL_ERROR
< RST_STREAM 9 PROTOCOL_ERROR
< HEADERS 11 END_STREAM :status=200
backend< nothing

=== TEST 12: a body longer than its Content-Length never reaches the backend
--- frames
> HEADERS 1 POST /app content-length=3
> DATA 1 "ab"
< nothing
> DATA 1 END_STREAM "cd"
< RST_STREAM 1 PROTOCOL_ERROR
backend< nothing

=== TEST 13: the client's GOAWAY lets an open request finish
--- frames
> HEADERS 1 END_STREAM GET /app
backend< request
> GOAWAY 0 0 NO_ERROR
backend> "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
< HEADERS 1 :status=200
< DATA 1 END_STREAM "ok"
> EOF

=== TEST 14: a lost connection ends the backend's request
--- frames
> HEADERS 1 END_STREAM GET /app
backend< request
> EOF
backend< EOF
--- access_log
"GET /app HTTP/2.0" 499

=== TEST 15: a reload sends GOAWAY twice, and serves the request that crossed the first
--- frames
> HEADERS 1 END_STREAM HEAD /
< HEADERS 1 END_STREAM :status=200
reload
< GOAWAY 0 2147483647 NO_ERROR
> HEADERS 3 END_STREAM HEAD /
< PING 0
< HEADERS 3 END_STREAM :status=200
< GOAWAY 0 3 NO_ERROR
< EOF

=== TEST 16: a PRIORITY frame that depends on itself ends the connection
--- frames
> PRIORITY 1 "\0\0\0\x01\x10"
< GOAWAY 0 0 PROTOCOL_ERROR
< EOF

=== TEST 17: a stream past the advertised limit is refused, and its place can be used again
--- config
h2ws_max_concurrent_streams 1;
--- frames
< SETTINGS 0 MAX_CONCURRENT_STREAMS=1
> HEADERS 1 END_STREAM GET /app
backend< request
> HEADERS 3 END_STREAM HEAD /
< RST_STREAM 3 REFUSED_STREAM
> RST_STREAM 1 CANCEL
> HEADERS 5 END_STREAM HEAD /
< HEADERS 5 END_STREAM :status=200
--- error_log
client opened more than 1 concurrent streams

=== TEST 18: a mistake gets nginx's own 400, and a value that ends in a space is served
--- frames
> HEADERS 1 END_STREAM HEAD /app connection=close
< HEADERS 1 END_STREAM :status=400
> HEADERS 3 END_STREAM HEAD / user-agent="app/1.0 "
< HEADERS 3 END_STREAM :status=200
backend< nothing
