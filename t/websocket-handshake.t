use Test::H2WS 'no_plan';

run_tests();

__DATA__

=== TEST 1: extended CONNECT reaches the backend as an upgrade, and its 101 becomes 200
--- frames
> HEADERS 1 WEBSOCKET /ws?room=1 sec-websocket-protocol=chat origin=http://localhost
backend< request ~"\AGET /ws\?room=1 HTTP/1.1$" ~"^Upgrade: websocket$" ~"(?i)^sec-websocket-key: \S{22}==$" ~"(?i)^origin: http://localhost$"
backend> upgrade Sec-WebSocket-Protocol=chat
< HEADERS 1 :status=200 sec-websocket-protocol=chat !sec-websocket-accept !upgrade !connection !content-length
--- access_log
"GET /ws?room=1 HTTP/2.0" 101

=== TEST 2: another protocol gets 501
--- frames
> HEADERS 1 :method=CONNECT :protocol=webtransport :scheme=http :authority=localhost :path=/ws
< HEADERS 1 END_STREAM :status=501
< RST_STREAM 1 NO_ERROR
backend< nothing

=== TEST 3: a 200 from the backend becomes 502
--- frames
> HEADERS 1 WEBSOCKET /ws
backend< request
backend> "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\npage"
< HEADERS 1 END_STREAM :status=502
< RST_STREAM 1 NO_ERROR
--- error_log
proxy_set_header Upgrade

=== TEST 4: a static file is no WebSocket
--- frames
> HEADERS 1 WEBSOCKET /index.html
< HEADERS 1 END_STREAM :status=502
< RST_STREAM 1 NO_ERROR
--- error_log
proxy_set_header Upgrade

=== TEST 5: a wrong Sec-WebSocket-Accept becomes 502
--- frames
> HEADERS 1 WEBSOCKET /ws
backend< request
backend> "HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: wrong\r\n\r\n"
< HEADERS 1 END_STREAM :status=502
< RST_STREAM 1 NO_ERROR
backend< EOF
--- error_log
Sec-WebSocket-Accept

=== TEST 6: a refusal passes with its body, and early DATA never reaches that backend
--- frames
> HEADERS 1 WEBSOCKET /ws
> text "early"
backend< request
backend> "HTTP/1.1 403 Forbidden\r\nContent-Length: 2\r\n\r\nno"
< HEADERS 1 :status=403
< DATA 1 END_STREAM "no"
< RST_STREAM 1 NO_ERROR
backend< EOF

=== TEST 7: early DATA waits for the 101
--- frames
> HEADERS 1 WEBSOCKET /ws
> text "early"
backend< request
backend< nothing
backend> upgrade
< HEADERS 1 :status=200
backend< text "early"

=== TEST 8: a reset during the handshake closes the backend's connection
--- frames
> HEADERS 1 WEBSOCKET /ws
backend< request
> RST_STREAM 1 CANCEL
backend< EOF

=== TEST 9: access rules apply before the backend is asked
--- config
deny all;
--- frames
> HEADERS 1 WEBSOCKET /ws
< HEADERS 1 :status=403
< BODY 1 ~"Forbidden"
< RST_STREAM 1 NO_ERROR
backend< nothing
--- error_log
access forbidden by rule

=== TEST 10: h2ws_websocket off does not offer extended CONNECT, and refuses it
--- config
h2ws_websocket off;
--- frames
< SETTINGS 0 !ENABLE_CONNECT_PROTOCOL
> HEADERS 1 WEBSOCKET /ws
< RST_STREAM 1 PROTOCOL_ERROR
backend< nothing
