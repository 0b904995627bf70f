"""grpc_pass, between a real gRPC client and a real gRPC server."""
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from harness.backend import pattern
from harness.util import PATIENCE, certificate

UNLIMITED = [("grpc.max_receive_message_length", -1)]


class Service(grpc.GenericRpcHandler):
    """Messages are plain bytes, so no generated code is needed."""

    def __init__(self):
        self.cancelled = threading.Event()

    def service(self, details):
        return {
            "/test/Echo": grpc.unary_unary_rpc_method_handler(self.echo),
            "/test/Fail": grpc.unary_unary_rpc_method_handler(self.fail),
            "/test/Count": grpc.unary_stream_rpc_method_handler(self.count),
            "/test/Join": grpc.stream_unary_rpc_method_handler(lambda parts, _: b"".join(parts)),
            "/test/Chat": grpc.stream_stream_rpc_method_handler(self.chat),
        }.get(details.method)

    def echo(self, message, context):
        context.set_trailing_metadata(
            [pair for pair in context.invocation_metadata() if pair.key.startswith("x-")])
        return message

    def fail(self, _, context):
        context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")

    def count(self, message, context):
        yield from (b"%d" % number for number in range(int(message)))
        context.abort(grpc.StatusCode.OUT_OF_RANGE, "no more")

    def chat(self, messages, context):
        context.add_callback(self.cancelled.set)
        context.send_initial_metadata([("x-ready", "yes")])
        for message in messages:
            if message == b"bye":
                return
            yield message.upper()


@pytest.fixture
def service():
    handler = Service()
    server = grpc.server(ThreadPoolExecutor(8), [handler], options=UNLIMITED)
    handler.port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield handler
    server.stop(0).wait()


@pytest.fixture(params=["tls", "cleartext"])
def channel(request, make_host, service):
    host = make_host(nginx=f"""
        location /test/ {{ grpc_pass 127.0.0.1:{service.port}; }}
        location /down/ {{ grpc_pass 127.0.0.1:@port:dead@; }}""").start()
    host.expect_log(host.BACKEND_REFUSED)
    options = [*UNLIMITED, ("grpc.enable_http_proxy", 0),
               ("grpc.ssl_target_name_override", "localhost")]
    if request.param == "tls":
        trust = grpc.ssl_channel_credentials(Path(certificate("localhost")).read_bytes())
        opened = grpc.secure_channel(f"127.0.0.1:{host.port}", trust, options)
    else:
        opened = grpc.insecure_channel(f"127.0.0.1:{host.plain}", options)
    with opened:
        yield opened


def test_unary_calls_carry_messages_metadata_and_trailers(channel):
    metadata = (("x-text", "hello"), ("x-data-bin", b"\0\xff"))
    for message in b"", b"small", pattern(6 << 20):
        reply, call = channel.unary_unary("/test/Echo").with_call(message, PATIENCE, metadata)
        assert reply == message and tuple(call.trailing_metadata()) == metadata

    calls = [channel.unary_unary("/test/Echo").future(b"%d" % n, PATIENCE) for n in range(100)]
    assert [int(call.result()) for call in calls] == list(range(100))


def test_errors_keep_their_status(channel):
    for method, code in (("/test/Fail", grpc.StatusCode.NOT_FOUND),
                         ("/test/Missing", grpc.StatusCode.UNIMPLEMENTED),
                         ("/down/Echo", grpc.StatusCode.UNAVAILABLE)):
        assert channel.unary_unary(method).future(b"", PATIENCE).code() == code

    replies, seen = channel.unary_stream("/test/Count")(b"500", PATIENCE), []
    with pytest.raises(grpc.RpcError):
        for reply in replies:
            seen.append(int(reply))
    assert seen == list(range(500))
    assert (replies.code(), replies.details()) == (grpc.StatusCode.OUT_OF_RANGE, "no more")


def test_streams_flow_both_ways(channel, service):
    parts = [pattern(30000, number) for number in range(100)]
    assert channel.stream_unary("/test/Join")(iter(parts), PATIENCE) == b"".join(parts)

    def chat():
        outbox = queue.SimpleQueue()
        replies = channel.stream_stream("/test/Chat")(iter(outbox.get, None), PATIENCE)
        assert ("x-ready", "yes") in replies.initial_metadata()
        for word in b"one", b"two", b"three":
            outbox.put(word)
            assert next(replies) == word.upper()
        return outbox, replies

    outbox, replies = chat()
    replies.cancel()
    outbox.put(None)
    assert service.cancelled.wait(PATIENCE)

    # In the first call the client ends first. In the second the server does, on "bye".
    for last in None, b"bye":
        outbox, replies = chat()
        outbox.put(last)
        assert list(replies) == [] and replies.code() == grpc.StatusCode.OK
        outbox.put(None)
