"""Where nginx keeps a request's body, and how it ends."""
import pytest

from harness import h2
from harness.backend import digest, pattern
from harness.fixtures import configure

BUFFER = 16384
pytestmark = configure(nginx=f"client_body_buffer_size {BUFFER}; "
                             "add_header X-File f$request_body_file always;")


def upload(client, body, piece):
    """Without a length, in frames that nginx reads one by one."""
    stream = client.request("/app/sum", "POST", end=False)
    for start in range(0, len(body), piece):
        client.sync()
        stream.send(body[start:start + piece], end=start + piece >= len(body))
    return stream.wait()


@pytest.mark.parametrize("piece", [BUFFER, 4096, 50])
@pytest.mark.parametrize("size", [BUFFER - 1, BUFFER, BUFFER + 1])
def test_only_a_body_larger_than_its_buffer_goes_to_a_file(client, size, piece):
    stream = upload(client, pattern(size), piece)
    assert stream.body == digest(pattern(size))
    assert (stream.headers["x-file"] != "f") == (size > BUFFER)


@configure(nginx="client_max_body_size 1000;")
@pytest.mark.parametrize("piece", [2000, 100])
def test_the_size_limit_is_exact_without_a_length(host, client, backend, piece):
    assert upload(client, pattern(1001), piece).status == 413 and not backend.visits
    host.wait_log("too large chunked body")
    assert upload(client, pattern(1000), piece).status == 200


@configure(nginx="client_body_timeout 3s;")
def test_a_buffered_body_is_passed_on_only_at_its_end(client, backend):
    stream = client.request("/app/sum", "POST", [("content-length", "4")], b"body", end=False)
    assert stream.wait().error == h2.CANCEL and not backend.visits


@configure(nginx="error_page 400 = /app/sum;")
@pytest.mark.parametrize("path", ["/small.bin", "/a b"])
def test_the_proxied_error_page_of_a_mistake_gets_none_of_its_body(client, backend, path):
    stream = client.post(path, b"GET /app/smuggled HTTP/1.1\r\n\r\n",
                         [("transfer-encoding", "chunked"), ("content-length", "3")])
    visit, = backend.visits
    assert stream.body == digest(b"") and (visit.method, visit.target) == ("GET", "/app/sum")
    assert not {"transfer-encoding", "content-length"} & set(visit.headers)
