"""Ordinary requests."""
import os

import pytest

from harness.backend import digest
from harness.host import FILES


@pytest.mark.parametrize("tls", [True, False], ids=["alpn", "prior-knowledge"])
def test_files_are_served_and_logged(host, tls):
    client = host.connect(tls)
    for name, content in FILES.items():
        response = client.get(f"/{name}")
        assert (response.status, response.body) == (200, content)
        host.wait_log(f'"GET /{name} HTTP/2.0" 200', "access.log")


@pytest.mark.parametrize("tls", [True, False], ids=["tls", "cleartext"])
def test_http1_shares_the_port(host, tls):
    connection = host.http1(tls)
    for _ in range(2):
        connection.request("GET", "/small.bin")
        assert connection.getresponse().read() == FILES["small.bin"]


@pytest.mark.parametrize("declared", [True, False], ids=["length", "no-length"])
def test_uploads_arrive_whole(client, declared):
    for size in (0, 1, 16384, 65535, 65536, 3 << 20):
        body = os.urandom(size)
        response = client.post("/app/sum", body, [("content-length", str(size))] * declared)
        assert (response.status, response.body) == (200, digest(body))
