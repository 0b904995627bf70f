"""The directives that tune nginx's own HTTP/2 keep their meaning."""
import pytest

from harness import h2
from harness.backend import digest, pattern
from harness.fixtures import configure
from harness.host import FILES


@pytest.mark.parametrize("config, limit", [
    ("", 256),
    ("http2_max_concurrent_streams 128;", 128),
    ("http2_max_concurrent_streams 7; h2ws_max_concurrent_streams 9;", 9)])
def test_the_stream_limit(make_host, config, limit):
    client = make_host(nginx=config).start().connect()
    assert client.settings[h2.MAX_CONCURRENT_STREAMS] == limit


@configure(nginx=dict(http="http2_max_concurrent_streams 2;"))
def test_an_inherited_stream_limit_is_enforced(host, client):
    host.expect_log("more than 2 concurrent streams")
    client.sync()
    streams = [client.request(f"/app/manual?{number}") for number in range(3)]
    assert [stream.error for stream in (*streams[:2], streams[2].wait())] == \
        [None, None, h2.REFUSED_STREAM]


@pytest.mark.parametrize("size", [1024, 256 << 10])
def test_http2_body_preread_size_is_the_first_window(make_host, size):
    client = make_host(nginx=f"http2_body_preread_size {size};").start().connect()
    assert client.settings[h2.INITIAL_WINDOW_SIZE] == size
    assert client.post("/app/sum", body := pattern(400000)).body == digest(body)


@configure(nginx="http2_body_preread_size 0;")
def test_without_a_preread_window_bodies_and_websockets_still_flow(client):
    assert client.post("/app/sum", body := pattern(100000)).body == digest(body)
    assert client.websocket().echo()


@configure(nginx="http2_chunk_size 2k; location = /large.bin { http2_chunk_size 1000; }")
def test_http2_chunk_size_bounds_data_frames(client):
    for name, size in ("text.txt", 2048), ("large.bin", 1000):
        response = client.get(f"/{name}")
        assert response.body == FILES[name]
        assert max(len(frame.payload) for frame in response.of(h2.DATA)) == size


@configure(nginx=dict(http="http2_recv_buffer_size 128k;", config="""
    http2_pool_size 8k; http2_streams_index_size 64; http2_max_concurrent_pushes 5;
    http2_push /text.txt; http2_push_preload on; http2_idle_timeout 1m; http2_recv_timeout 1m;
    http2_max_requests 10; http2_max_field_size 8k; http2_max_header_size 16k;"""))
def test_the_other_http2_directives_are_accepted_and_nothing_is_pushed(host, client):
    host.expect_log('the "http2_.*" directive is obsolete')
    assert client.get("/small.bin").body == FILES["small.bin"]
    client.sync()
    assert h2.PUSH_PROMISE not in {frame.type for frame in client.frames}


@configure(nginx="keepalive_requests 3;")
def test_keepalive_requests_ends_the_connection_after_the_last(client):
    assert [client.get("/small.bin").status for _ in range(3)] == [200] * 3
    client.wait_closed()
    assert client.goaways[-1] == (5, h2.NO_ERROR)


@pytest.mark.parametrize("config", ["keepalive_requests 3;", "keepalive_time 1ms;"])
def test_that_goaway_waits_for_the_last_websocket(make_host, config):
    client = make_host(nginx=config).start().connect()
    client.idle(0.05)
    websocket = client.websocket()
    assert [client.get("/small.bin").status for _ in range(5)] == [200] * 5
    assert websocket.echo() and not client.goaways
    websocket.reset()
    client.wait_closed()
    assert client.goaways[-1] == (11, h2.NO_ERROR)


@pytest.mark.parametrize("config", ["keepalive_timeout 0;", "keepalive_time 1ms;"])
def test_without_keepalive_a_request_is_still_served(make_host, config):
    client = make_host(nginx=config).start().connect()
    client.idle(0.05)
    assert client.get("/small.bin").body == FILES["small.bin"]
    client.wait_closed()
    assert client.goaways[-1] == (1, h2.NO_ERROR)


@configure(nginx="large_client_header_buffers 4 32k;")
def test_large_client_header_buffers_raises_the_limits(client, backend):
    fields = [(f"x-{number}", "v" * 30000) for number in range(3)]
    assert client.get("/app/sum?" + "q" * 20000, fields).status == 200
    assert set(fields) <= set(backend.visits[0].fields)


@configure(nginx="large_client_header_buffers 2 1k;")
def test_large_client_header_buffers_lowers_the_limits(client):
    assert client.get("/small.bin?" + "q" * 1100).status == 414
    for fields in [("x", "v" * 1100)], [(f"x-{number}", "v" * 900) for number in range(3)]:
        assert client.get("/small.bin", fields).status == 400
    assert client.get("/small.bin", [("x", "v" * 900)]).status == 200


@pytest.mark.parametrize("config, passed", [
    ("", set()),
    ("underscores_in_headers on;", {"a_b"}),
    ("ignore_invalid_headers off;", {"a_b", "a.b"})])
def test_unusual_field_names_follow_the_configuration(make_host, backend, config, passed):
    make_host(nginx=config).start().connect().get("/app/sum", [("a_b", "1"), ("a.b", "2")])
    assert {"a_b", "a.b"} & set(backend.visits[0].headers) == passed


def test_max_headers_counts_only_the_fields_that_nginx_counts(make_host):
    host = make_host(nginx="max_headers 2;")
    if "unknown directive" in host.test_config()[1]:
        pytest.skip("this nginx has no max_headers")
    client, two = host.start().connect(), [("x-a", "1"), ("x-b", "1")]
    assert client.get("/small.bin", [*two, ("x_ignored", "1"), ("cookie", "a=1")]).status == 200
    assert client.get("/small.bin", [*two, ("x-c", "1")]).status == 400
    assert client.websocket(fields=two[:1]).echo()
    assert client.extended_connect(fields=two).wait().status == 400


@configure(nginx="location = /drop { return 444; }")
def test_return_444_costs_one_stream(client):
    response = client.get("/drop")
    assert (response.status, response.error) == (None, h2.INTERNAL_ERROR)
    assert client.get("/small.bin").status == 200
