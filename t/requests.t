use Test::H2WS 'no_plan';

run_tests();

__DATA__

=== TEST 1: SETTINGS offers extended CONNECT and 256 streams
--- frames
< SETTINGS 0 ENABLE_CONNECT_PROTOCOL=1 MAX_CONCURRENT_STREAMS=256
< SETTINGS 0 ACK

=== TEST 2: a file ends on its last DATA frame
--- user_files
>>> a.txt
hello
--- frames
> HEADERS 1 END_STREAM GET /a.txt
< HEADERS 1 :status=200 content-length=6 content-type=text/plain !connection
< DATA 1 END_STREAM "hello\n"
--- access_log
"GET /a.txt HTTP/2.0" 200 6

=== TEST 3: a response without a body ends on HEADERS
--- config
location = /none { return 204; }
location = /empty { return 200 ""; }
--- frames
> HEADERS 1 END_STREAM HEAD /index.html
> HEADERS 3 END_STREAM GET /none
> HEADERS 5 END_STREAM GET /index.html if-none-match=*
> HEADERS 7 END_STREAM GET /empty
< HEADERS 1 END_STREAM :status=200 content-length=72
< HEADERS 3 END_STREAM :status=204 !content-length
< HEADERS 5 END_STREAM :status=304
< HEADERS 7 END_STREAM :status=200 content-length=0

=== TEST 4: a range
--- config
sendfile on;
--- frames
> HEADERS 1 END_STREAM GET /index.html range=bytes=1-4
< HEADERS 1 :status=206 content-range="bytes 1-4/72"
< DATA 1 END_STREAM "html"

=== TEST 5: a gzipped body of unknown length ends on its last DATA frame
--- config
gzip on;
gzip_types text/plain;
--- frames
> HEADERS 1 END_STREAM GET /index.html accept-encoding=gzip
< HEADERS 1 :status=200 content-encoding=gzip !content-length !transfer-encoding
< DATA 1 END_STREAM ~"\A\x1f\x8b"

=== TEST 6: trailers carry END_STREAM
--- config
location = /t { add_trailer X-Sum 7; return 200 "body"; }
--- frames
> HEADERS 1 END_STREAM GET /t
< HEADERS 1 :status=200
< DATA 1 "body"
< HEADERS 1 END_STREAM x-sum=7

=== TEST 7: the response waits for the stream's window
--- config
location = /t { return 200 "0123456789"; }
--- frames
> SETTINGS 0 INITIAL_WINDOW_SIZE=4
> HEADERS 1 END_STREAM GET /t
< HEADERS 1 :status=200
< DATA 1 "0123"
< nothing
> WINDOW_UPDATE 1 1
< DATA 1 "4"
> SETTINGS 0 INITIAL_WINDOW_SIZE=100
< DATA 1 END_STREAM "56789"

=== TEST 8: a proxied request loses nothing, and its response loses the hop-by-hop fields
--- frames
> HEADERS 1 END_STREAM GET /app?q=1 cookie=a=1 x-thing=yes cookie=b=2
backend< request ~"\AGET /app\?q=1 HTTP/1.1$" ~"(?i)^cookie: a=1; b=2$" ~"(?i)^x-thing: yes$"
backend> "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nKeep-Alive: 5\r\nX-Up: Yes\r\n\r\n"
backend> "2\r\nhi\r\n0\r\n\r\n"
< HEADERS 1 :status=200 x-up=Yes !transfer-encoding !keep-alive
< BODY 1 "hi"

=== TEST 9: an upload with a length, in padded pieces
--- frames
> HEADERS 1 POST /app content-length=6
> DATA 1 PADDED "\x02" "abc" "\0\0"
< nothing
> DATA 1 END_STREAM "def"
backend< request ~"^Content-Length: 6$"
backend< "abcdef"
backend> "HTTP/1.1 204 No Content\r\n\r\n"
< HEADERS 1 END_STREAM :status=204

=== TEST 10: an upload without a length, ended by trailers
--- frames
> HEADERS 1 POST /app
> DATA 1 "abc"
> HEADERS 1 END_STREAM x-sum=1
backend< request ~"^Content-Length: 3$"
backend< "abc"
backend> "HTTP/1.1 204 No Content\r\n\r\n"
< HEADERS 1 END_STREAM :status=204

=== TEST 11: Expect gets 100 before the body is sent
--- frames
> HEADERS 1 POST /app content-length=2 expect=100-continue
< HEADERS 1 :status=100
> DATA 1 END_STREAM "ok"
backend< request
backend> "HTTP/1.1 204 No Content\r\n\r\n"
< HEADERS 1 END_STREAM :status=204

=== TEST 12: an early refusal stops the upload with NO_ERROR
--- config
location = /small { client_max_body_size 1; }
--- frames
> HEADERS 1 POST /small content-length=100000
< HEADERS 1 :status=413
< BODY 1 ~"Too Large"
< RST_STREAM 1 NO_ERROR
--- error_log
client intended to send too large body

=== TEST 13: a truncated backend response is reset, not ended
--- config
proxy_buffering off;
--- frames
> HEADERS 1 END_STREAM GET /app
backend< request
backend> "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"
< HEADERS 1 :status=200
< DATA 1 "half"
backend> EOF
< RST_STREAM 1 INTERNAL_ERROR
--- error_log
upstream prematurely closed connection

=== TEST 14: an oversize field costs its stream only
--- frames
> HEADERS 1 END_STREAM GET / x-big="a"*9000
< HEADERS 1 :status=400
< BODY 1 ~"Too Large"
> HEADERS 3 END_STREAM HEAD /
< HEADERS 3 END_STREAM :status=200

=== TEST 15: HTTP/1.1 is served on the same port
--- config
location = /t { return 200 "$server_protocol\n"; }
--- request
GET /t
--- response_body
HTTP/1.1

=== TEST 16: an HTTP/1.1 request that starts like the preface is served as HTTP/1.1
--- config
location = /t { return 200 "$request_method\n"; }
--- raw_request eval
["PR", "OPFIND /t HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"]
--- raw_request_middle_delay: 0.05
--- response_body
PROPFIND
