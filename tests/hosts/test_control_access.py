"""Who may use the control page."""
import json
import socket

import pytest

from harness.board import PAGES, ask, listed
from harness.fixtures import configure, only

pytestmark = configure(**PAGES)
BY_HEADER = configure(nginx="set_real_ip_from 127.0.0.1; real_ip_header X-Client;",
                      apache=dict(config="RemoteIPHeader X-Client", modules=["remoteip"]))
REMOTE = configure(
    nginx="location = /open { h2ws_control remote; allow 8.8.4.4; deny all; }",
    apache=dict(config="""<Location /open>
                              SetHandler h2ws-control
                              H2WSControlRemote On
                              Require ip 8.8.4.4
                          </Location>"""))


def refusal(host, fields, path="/sockets", **options):
    """Why both methods are refused, or None if both are served."""
    answers = [ask(host, f"{path}?id=1", method, fields, **options) for method in ("GET", "DELETE")]
    assert {answer.status for answer in answers} in ({200}, {403})
    return json.loads(answers[0].body).get("error")


@BY_HEADER
def test_only_a_local_client_that_is_no_web_page_is_served(host):
    own = f"localhost:{host.plain}"
    for fields, reason in [
        ({}, None),
        ({"Host": "LOCALHOST"}, None),
        ({"Host": f"127.0.0.1:{host.plain}"}, None),
        ({"Host": "[::1]:9000"}, None),
        ({"Host": own, "Origin": f"http://{own}"}, None),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, None),
        ({"X-Client": "8.8.4.4"}, "loopback"),
        ({"X-Forwarded-For": "8.8.4.4"}, "proxy"),
        ({"Host": "rebound.test"}, "Host must be"),
        ({"Host": "localhost.rebound.test", "Origin": "http://localhost.rebound.test"}, "Host"),
        ({"Origin": "https://other.test"}, "web page"),
        ({"Origin": "null"}, "web page"),
        ({"Host": own, "Origin": "http://localhost:1"}, "web page"),
        ({"Sec-Fetch-Site": "same-origin", "Sec-Fetch-Dest": "empty"}, "web page"),
    ]:
        said = refusal(host, fields)
        assert reason in said if reason else said is None, fields


def test_a_refused_drain_closes_nothing(host, client):
    websocket, witness = client.websocket(), client.websocket()
    assert client.request("/sockets?id=1", "DELETE", [("origin", "https://a.test")]).wait().status \
        == 403
    assert client.request("/sockets?id=2", "DELETE").wait().status == 200
    witness.receive()
    assert listed(host, "id=1")[0]["state"] == "open" and websocket.echo()


@configure(nginx=dict(listen="proxy_protocol"),
           apache=dict(config="RemoteIPProxyProtocol On", modules=["remoteip"]))
@pytest.mark.parametrize("source, reason", [("127.0.0.1", None), ("8.8.4.4", "loopback")])
def test_a_local_load_balancer_does_not_make_its_clients_local(host, source, reason):
    said = refusal(host, {}, first=f"PROXY TCP4 {source} 127.0.0.1 1234 80\r\n".encode())
    assert reason in said if reason else said is None


@configure(nginx="server_name admin.test *.users.test;",
           apache=dict(after="""<VirtualHost *:@plain@>
                                    ServerName localhost
                                    ServerAlias admin.test *.users.test
                                </VirtualHost>"""))
def test_the_servers_own_names_are_served_but_not_its_wildcards(host):
    assert refusal(host, {"Host": "Admin.test:80"}) is None
    assert "Host must be" in refusal(host, {"Host": "mallory.users.test"})


@REMOTE
@BY_HEADER
def test_remote_leaves_clients_to_the_hosts_rules_and_still_refuses_web_pages(make_host):
    host = make_host(apache=dict(modules=["remoteip", "authz_host"])).start()
    host.expect_log("access forbidden by rule", "AH01630: client denied")
    admitted = {"X-Client": "8.8.4.4", "Via": "1.1 proxy"}
    assert refusal(host, admitted, "/open") is None
    assert "loopback" in refusal(host, admitted)
    assert ask(host, "/open").status == 403
    assert "web page" in refusal(host, {**admitted, "Origin": "https://other.test"}, "/open")
    assert "Host must be" in refusal(host, {**admitted, "Host": "rebound.test"}, "/open")


@only("nginx")
@configure(nginx="listen unix:@dir@/control.sock;")
def test_a_unix_socket_is_served_under_any_name(host):
    with socket.socket(socket.AF_UNIX) as sock:
        sock.connect(str(host.dir / "control.sock"))
        sock.sendall(b"GET /sockets HTTP/1.0\r\nHost: anything\r\n\r\n")
        assert sock.makefile("rb").readline() == b"HTTP/1.1 200 OK\r\n"


@configure(nginx="ssi on;",
           apache=dict(config="""<Directory @dir@/www>
                                     Options +Includes
                                     SetOutputFilter INCLUDES
                                 </Directory>""", modules=["include"]),
           files={"page.html": '<!--#include virtual="/sockets" -->'})
def test_no_page_can_include_the_list(host, client):
    host.expect_log('unable to include "/sockets"')
    client.websocket()
    assert b"/ws/echo" not in client.get("/page.html").body
