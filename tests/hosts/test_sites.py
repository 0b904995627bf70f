"""A site's configuration keeps its meaning: names, certificates, addresses and limits."""
import contextlib
import socket
import ssl

import pytest

from harness import h2
from harness.backend import digest, pattern
from harness.client import dial
from harness.fixtures import configure
from harness.util import certificate


def second_site(nginx="h2ws on;", apache="", apache_plain=""):
    return configure(
        files={"who.txt": "first", "second/who.txt": "second"},
        nginx=dict(http=f"""
            server {{
                listen 127.0.0.1:@port@ ssl;
                listen 127.0.0.1:@plain@;
                server_name second.test;
                root @dir@/www/second;
                ssl_certificate @cert:second.test@;
                ssl_certificate_key @cert:second.test@;
                {nginx}
            }}"""),
        apache=dict(after=f"""
            <VirtualHost *:@port@>
                ServerName second.test
                DocumentRoot @dir@/www/second
                SSLEngine on
                SSLCertificateFile @cert:second.test@
                {apache}
            </VirtualHost>
            <VirtualHost *:@plain@>
                ServerName localhost
            </VirtualHost>
            <VirtualHost *:@plain@>
                ServerName second.test
                DocumentRoot @dir@/www/second
                {apache_plain}
            </VirtualHost>"""))


client_certificates = second_site(
    "h2ws on; ssl_verify_client on; ssl_client_certificate @cert:alice@;"
    "add_header X-Client $ssl_client_s_dn;",
    "SSLVerifyClient require\nSSLCACertificateFile @cert:alice@\n"
    "LoadModule headers_module ${STOCK}/mod_headers.so\n"
    "Header set X-Client expr=%{SSL_CLIENT_S_DN}")


@second_site()
def test_sni_picks_the_certificate_and_the_site(host):
    for name, body in [("localhost", b"first"), ("second.test", b"second")]:
        client = host.connect(name=name)
        with open(certificate(name)) as pem:
            assert ssl.DER_cert_to_PEM_cert(client.sock.getpeercert(True)) in pem.read()
        assert client.get("/who.txt").body == body


@second_site()
def test_each_stream_names_its_own_site(host):
    client = host.connect(tls=False)
    names = {"localhost": b"first", "second.test": b"second", "SECOND.test.:80": b"second",
             "unknown.test": b"first"}
    streams = {name: client.request("/who.txt", authority=name) for name in names}
    assert {name: stream.wait().body for name, stream in streams.items()} == names
    fields = [(":method", "GET"), (":scheme", "http"), (":path", "/who.txt"),
              ("host", "second.test")]
    assert client.open(fields).wait().body == b"second"


@second_site("", "Protocols http/1.1")
def test_a_site_without_http2_shares_the_port(host):
    for name, protocol in [("localhost", "h2"), ("second.test", "http/1.1")]:
        with dial(host.port, alpn=("h2", "http/1.1"), name=name) as sock:
            assert sock.selected_alpn_protocol() == protocol


@second_site("h2ws on; h2ws_max_concurrent_streams 7; h2ws_websocket off;",
             "H2WSMaxConcurrentStreams 7\nH2WSWebSocket off")
def test_settings_follow_the_site_that_sni_names(host):
    first, second = host.connect().settings, host.connect(name="second.test").settings
    assert (first[h2.MAX_CONCURRENT_STREAMS], first[h2.ENABLE_CONNECT_PROTOCOL]) == (256, 1)
    assert second[h2.MAX_CONCURRENT_STREAMS] == 7 and not second.get(h2.ENABLE_CONNECT_PROTOCOL)


@second_site("h2ws on; h2ws_websocket off;", apache_plain="H2WebSockets off")
def test_a_site_without_websockets_refuses_them_on_anothers_connection(host, backend):
    client = host.connect(tls=False)
    refused = client.extended_connect(authority="second.test").wait_head()
    assert refused.status == {"nginx": 421, "apache": 501}[host.name] and not backend.visits
    assert client.websocket().echo()


@client_certificates
def test_a_client_certificate_reaches_every_stream(host):
    client = host.connect(name="second.test", identity=certificate("alice"))
    for stream in [client.request("/who.txt") for _ in range(10)]:
        assert (stream.wait().body, stream.headers["x-client"]) == (b"second", "CN=alice")


@client_certificates
@pytest.mark.parametrize("identity", [None, "mallory"])
def test_a_missing_or_wrong_certificate_is_refused(host, identity):
    host.expect_log("AH02039")
    client = host.connect(name="second.test", identity=identity and certificate(identity),
                          greet=False)
    stream = client.new_stream()
    # httpd fails the TLS handshake, which may be before this write. nginx answers the request.
    with contextlib.suppress(OSError):
        client.send(h2.PREFACE + h2.settings({})
                    + h2.headers(1, client.encoder.encode(client.head("/who.txt"))))
    if host.name == "nginx":
        assert stream.wait().status == 400
    else:
        client.wait_closed()
        assert not client.frames


@client_certificates
def test_a_misdirected_request_gets_421(host, client):
    host.expect_log("AH02032")
    assert client.get("/who.txt", authority="second.test").status == 421
    assert client.extended_connect(authority="second.test").wait().status == 421
    assert client.get("/who.txt").body == b"first"


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6 loopback")
@configure(nginx="listen [::1]:@port@ ssl;", apache="Listen [::1]:@port@")
def test_ipv6(host):
    client = host.connect(address="::1")
    assert client.websocket().echo() and client.get("/small.bin").status == 200
    host.wait_log("^::1 .*/small.bin", "access.log")


# httpd does not apply its limit to what it proxies.
@configure(nginx="location /limited/ { client_max_body_size 100k;"
                 "proxy_pass http://127.0.0.1:@backend@; }",
           apache=dict(modules=["cgi", "alias"],
                       config="LimitRequestBody 102400\nScriptAlias /limited/ @dir@/www/"),
           files={"sum": "#!/bin/sh\nprintf '\\n%.64s' \"$(sha256sum)\"\n"})
@pytest.mark.parametrize("declared", [True, False], ids=["length", "no-length"])
def test_the_hosts_body_limit(host, client, declared):
    host.expect_log("too large|AH01225")
    for size, status in [(102401, 413), (3 << 20, 413), (102400, 200)]:
        response = client.post("/limited/sum", pattern(size),
                               [("content-length", str(size))] * declared)
        assert response.status == status and response.ended
    assert response.body == digest(pattern(102400))


@configure(nginx="large_client_header_buffers 4 32k;",
           apache="LimitRequestFieldSize 32000\nLimitRequestLine 32000")
def test_raised_header_limits(client, backend):
    fields = [(f"x-{number}", "~" * 30000) for number in range(3)]
    assert client.get("/app/sum?" + "q" * 20000, fields).status == 200
    assert set(fields) <= set(backend.visits[0].fields)


@configure(nginx="large_client_header_buffers 4 1k;",
           apache="LimitRequestFieldSize 1000\nLimitRequestLine 1000")
def test_lowered_header_limits(host, client):
    too_large = {"nginx": 400, "apache": 431}[host.name]
    assert client.get("/small.bin", [("x-big", "~" * 1100)]).status == too_large
    assert client.get("/small.bin?" + "q" * 1100).status == 414
    assert client.get("/small.bin", [("x-big", "~" * 900)]).status == 200


@configure(nginx="auth_basic members; auth_basic_user_file @dir@/www/users;",
           apache=dict(modules=["auth_basic", "authn_core", "authn_file", "authz_user"], config="""
               <Location />
                   AuthType Basic
                   AuthName members
                   AuthUserFile @dir@/www/users
                   Require valid-user
               </Location>"""),
           files={"users": "alice:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=\n"})
def test_authentication_guards_requests_and_websockets(host, client, backend):
    host.expect_log("password mismatch|AH01617")
    right, wrong = ([("authorization", f"Basic {text}")]
                    for text in ("YWxpY2U6c2VjcmV0", "YWxpY2U6Z3Vlc3M="))
    assert client.get("/small.bin", right).status == 200
    assert client.websocket(fields=right).echo()
    for fields in ([], wrong):
        for stream in (client.request("/small.bin", fields=fields),
                       client.extended_connect(fields=fields)):
            assert stream.wait().status == 401 and "members" in stream.headers["www-authenticate"]
    assert len(backend.visits) == 1
