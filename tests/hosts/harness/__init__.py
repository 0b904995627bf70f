"""Runs real nginx and httpd on loopback, and talks to them frame by frame.

A test that takes `host` runs once on each host, against a server of its own:

    @configure(nginx="h2ws_max_message 1k;", apache="H2WSMaxMessage 1024")
    def test_a_message_at_the_limit_passes(host):
        assert host.connect().websocket().echo(b"x" * 1024)

Files named test_nginx_* and test_apache_* run on that host alone. Every test fails on a crash, a
sanitizer report, or an error-log line from `warn` up that it did not allow with host.expect_log().

H2WS_NGINX_MODULE, H2WS_APACHE_MODULE  the module files [in build/]; empty for a built-in module
H2WS_NGINX, H2WS_APACHE                the programs [Debian's]
H2WS_NGINX_STOCK_MODULES               the folder of that nginx's modules [Debian's]
H2WS_PRELOAD                           a sanitizer's runtime, to preload into the host
H2WS_NATIVE=1                          use the hosts' own HTTP/2, to compare
"""
