"""Heavy but honest clients trip no limit. Tripping one would leave a line in the error log."""
from harness import h2
from harness.backend import digest, pattern
from harness.fixtures import configure
from harness.host import FILES

pytestmark = configure(nginx="keepalive_requests 10000000;", apache="MaxKeepAliveRequests 0")


def test_a_tab_that_reloads_all_day(client):
    """A reload every minute, with a day's worth of them in a few seconds."""
    for _ in range(24 * 60):
        with client.one_write():
            page, websocket = client.request("/small.bin"), client.extended_connect()
        assert page.wait().status == websocket.wait_head().status == 200
        websocket.reset()
    assert not client.goaways


def test_a_gallery_that_cancels_hundreds_of_images(host):
    client = host.connect(window=4000, refill=False)
    for _ in range(6):
        with client.one_write():
            images = [client.request("/large.bin") for _ in range(100)]
        images[0].wait_head()
        with client.one_write():
            for image in images:
                image.reset()
    assert client.get("/small.bin").status == 200 and not client.goaways


def test_a_client_at_the_advertised_limit_is_never_refused(client, backend):
    limit = client.settings[h2.MAX_CONCURRENT_STREAMS]
    assert limit == 256
    with client.one_write():
        cancelled = [client.request("/app/manual") for _ in range(limit)]
    backend.visit("/app/manual")
    with client.one_write():
        for stream in cancelled:
            stream.reset()
        streams = [client.request("/small.bin") for _ in range(limit)]
    assert all(stream.wait().body == FILES["small.bin"] for stream in streams)


def test_a_client_that_pings_and_updates_with_every_frame(host):
    """gRPC measures its bandwidth this way."""
    client = host.connect(window=200, refill=False)
    stream = client.request("/large.bin")
    while not stream.ended:
        client.wait(lambda: stream.granted == -200 or stream.ended)
        with client.one_write():
            stream.grant(200)
            client.send(h2.frame(h2.PING, 0, 0, bytes(8)))
    assert stream.body == FILES["large.bin"] and not client.goaways


def test_an_upload_in_tiny_frames(client):
    stream, body = client.request("/app/sum", "POST", end=False), pattern(20000)
    with client.one_write():
        for offset in range(len(body)):
            stream.send(body[offset:offset + 1])
    stream.send(b"", end=True)
    assert stream.wait().body == digest(body)


def test_a_browser_with_many_cookies(client, backend):
    crumbs = [f"name{number}={'v' * 30}" for number in range(180)]
    assert client.get("/app/sum", [("cookie", crumb) for crumb in crumbs]).status == 200
    assert backend.visit("/app/sum").headers["cookie"] == "; ".join(crumbs)
