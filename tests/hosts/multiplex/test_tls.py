"""Shared connections with TLS, under the host's own settings for it."""
import ssl

import pytest

from harness.fixtures import configure
from harness.sharing import SharingBackend
from harness.util import certificate


@pytest.fixture
def backend():
    with SharingBackend(tls=True) as server:
        yield server


def ways(**settings):
    """A mark that proxies /NAME/ with TLS, given whom to trust and whom to identify as."""
    nginx = apache = ""
    for name, (trusted, identity) in settings.items():
        nginx += f"""location /{name}/ {{
            proxy_pass https://127.0.0.1:@backend@;
            proxy_set_header Upgrade $http_upgrade;
            proxy_set_header Connection upgrade;
            proxy_ssl_protocols TLSv1.2 TLSv1.3;
            proxy_ssl_server_name on;
            proxy_ssl_name $host;"""
        apache += f"""ProxyPass /{name}/ wss://127.0.0.1:@backend@/{name}/
            <Proxy wss://127.0.0.1:@backend@/{name}/>
            SSLProxyEngine on
            ProxyPreserveHost On
            SSLProxyCheckPeerName {"on" if trusted else "off"}
            SSLProxyCheckPeerCN off\n"""
        if trusted:
            nginx += f"proxy_ssl_verify on; proxy_ssl_trusted_certificate @cert:{trusted}@;"
            apache += f"SSLProxyVerify require\nSSLProxyCACertificateFile @cert:{trusted}@\n"
        if identity:
            nginx += f"proxy_ssl_certificate @cert:{identity}@;" \
                     f"proxy_ssl_certificate_key @cert:{identity}@;"
            apache += f"SSLProxyMachineCertificateFile @cert:{identity}@\n"
        nginx, apache = nginx + "}", apache + "</Proxy>\n"
    return configure(nginx=nginx, apache=apache)


FAILED = {"nginx": "upstream SSL certificate (verify error|does not match)",
          "apache": "AH02039|AH02411|AH00898|AH01097|AH01084"}


@ways(any=(None, None))
def test_sockets_share_by_server_name(host, backend):
    for name in "localhost", "other.test", "localhost":
        client = host.connect(tls=False)
        assert client.websocket("/any/echo", authority=name).echo(bytes(100000))
    assert [(trunk.name, len(trunk.streams)) for trunk in backend.trunks] == \
        [("localhost", 2), ("other.test", 1)]
    assert backend.trunks[0].streams[0].headers[":scheme"] == "https"


@ways(any=(None, None), right=("localhost", None), wrong=("stranger.test", None))
def test_an_open_connection_lets_no_socket_skip_verification(host, backend):
    client = host.connect(tls=False)
    for path, name in ("any", "localhost"), ("any", "other.test"), ("right", "localhost"):
        assert client.websocket(f"/{path}/echo", authority=name).echo()
    for path, name in ("wrong", "localhost"), ("right", "other.test"):
        assert client.extended_connect(f"/{path}/echo", authority=name).wait().status == \
            {"nginx": 502, "apache": 500}[host.name]
    host.wait_log(FAILED[host.name])
    assert len(backend.visits) == 3 and client.websocket("/right/echo").echo()
    assert backend.visits[-1].stream.trunk is backend.visits[2].stream.trunk


@ways(one=(None, "one.test"), two=(None, "two.test"), none=(None, None))
def test_sockets_with_different_certificates_do_not_share(host, client, backend):
    host.expect_log("AH02268: .* wanted client certificate but none are configured")
    backend.context.verify_mode = ssl.CERT_OPTIONAL
    for name in "one.test", "two.test":
        backend.context.load_verify_locations(certificate(name))
    assert all(client.websocket(f"/{name}/echo").echo() for name in ("one", "two", "none") * 2)
    assert [(trunk.identity, len(trunk.streams)) for trunk in backend.trunks] == \
        [("one.test", 2), ("two.test", 2), (None, 2)]


@ways(any=(None, None))
def test_a_further_connection_resumes_the_session_where_the_host_would(make_host, backend):
    host = make_host(multiplex=1).start()
    assert all(host.websocket("h2", "/any/echo").echo() for _ in range(2))
    assert [trunk.resumed for trunk in backend.trunks] == [False, host.name == "nginx"]


@ways(any=(None, None))
def test_a_backend_that_chooses_http1_gets_it(host, backend, transport):
    backend.context.set_alpn_protocols(["http/1.1"])
    assert all(host.websocket(transport, "/any/echo").echo() for _ in range(3))
    assert len(host.wait_log("HTTP/2, so its WebSockets use HTTP/1.1")) == 1
