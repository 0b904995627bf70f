"""Mixed traffic with resets, lost connections, killed backends and reloads, checked byte by byte.

It runs for SOAK_SECONDS, or briefly. Some WebSockets, on both transports, are under every rule.

Reloads fall in the first third only: each replaces the workers, which would hide a leak. What the
last workers hold is compared between the end of the second third and the end of the run.
"""
import collections
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness import h2, ws
from harness.backend import chunk, digest, echo, pattern
from harness.fixtures import configure, places
from harness.host import FILES
from harness.programs import ECHO_SERVERS, Program
from harness.util import run, settled

SECONDS = float(os.environ.get("SOAK_SECONDS", 6))
REQUESTS = 1000000 if "SOAK_SECONDS" in os.environ else 20000
USERS, PAUSE = 4, 0.15

# The backend of /mortal/ is killed at any point of a handshake or a message.
KILLED_BACKEND = {
    "nginx": r'(prematurely closed|reset by peer|Broken pipe).* request: "GET /mortal/ ',
    "apache": r"AH01102: error reading status line|AH00898: .* returned by /mortal/"
              r"|(reset by peer|Broken pipe): .*AH01084"}


def size(rng):
    return int(2 ** rng.uniform(0, 18))


# Each kind of traffic opens one stream and yields it; then it finishes the stream and checks it.

def file(client, rng):
    name = rng.choice(list(FILES))
    yield (stream := client.request(f"/{name}"))
    assert stream.wait().ended and stream.body == FILES[name]


def download(client, rng):
    wanted = size(rng)
    yield (stream := client.request(f"/app/download?size={wanted}{rng.choice(['', '&chunked=1'])}"))
    assert stream.wait().ended and stream.body == pattern(wanted)


def upload(client, rng):
    body = rng.randbytes(size(rng))
    fields = rng.choice([[], [("content-length", str(len(body)))]])
    yield (stream := client.request("/app/sum", "POST", fields, end=False))
    stream.send(body, end=True)
    assert stream.wait().body == digest(body)


def cancelled_download(client, rng):
    yield (stream := client.request(rng.choice(["/large.bin", "/app/download?size=900000"])))
    stream.reset()
    # After a reload's last GOAWAY, the connection ends with its last stream.
    assert client.try_sync() or client.closed and len(client.goaways) == 2
    assert stream.body == pattern(len(stream.body))


def cancelled_upload(client, rng):
    yield (stream := client.request("/app/sum", "POST", end=False))
    stream.send(bytes(size(rng)))
    stream.reset()


def truncated_download(client, rng):
    yield (stream := client.request("/app/truncate"))
    assert stream.wait().error == h2.INTERNAL_ERROR and stream.body == pattern(len(stream.body))


def websocket(client, rng):
    yield (stream := client.extended_connect())
    assert all(stream.echo(rng.randbytes(size(rng))) for _ in range(3))
    if rng.random() < 0.5:
        stream.reset()
    else:
        stream.send_close(end=rng.random() < 0.5)
        assert stream.wait().ended and stream.received.close_codes == [1000]


def websocket_to_a_mortal_backend(client, rng):
    yield (stream := client.extended_connect("/mortal/"))
    if stream.wait_head().status not in (502, 503):
        stream.send_frame(ws.BINARY, payload := rng.randbytes(size(rng)))
        client.wait(lambda: stream.received.frames or stream.over)
        assert all(frame == (ws.BINARY, payload) or frame[0] == ws.CLOSE
                   for frame in stream.received.frames)


TRAFFIC = [file, download, upload, cancelled_download, cancelled_upload, truncated_download,
           websocket, websocket_to_a_mortal_backend]


def burst(client, rng, counts):
    """Runs several streams at once, and skips any whose id is above that of a reload's GOAWAY."""
    jobs = [rng.choice(TRAFFIC)(client, rng) for _ in range(rng.randint(1, 6))]
    with client.one_write():
        streams = [next(job) for job in jobs]
    if not client.try_sync() or client.goaways:
        client.wait(lambda: len(client.goaways) == 2, "the last GOAWAY")
    for job, stream in zip(jobs, streams):
        if len(client.goaways) < 2 or stream.id <= client.goaways[1][0]:
            next(job, None)
            counts[job.__name__] += 1
    assert all(error == h2.NO_ERROR for _, error in client.goaways)


def user(host, seed, stop):
    rng, counts = random.Random(seed), collections.Counter()
    while not stop.wait(PAUSE):
        client = host.connect(tls=rng.random() < 0.5, window=rng.choice([5000, 65535, 1 << 24]))
        for _ in range(rng.randint(1, 10)):
            burst(client, rng, counts)
            if client.poll(lambda: client.goaways, rng.uniform(0, PAUSE)) or stop.is_set():
                break
        client.close(abort=rng.random() < 0.5)
        counts.update(connection=1)
    return counts


# Each way to end a ruled WebSocket takes its two ends and the messages that the client has sent.

def assert_echoed(websocket, messages, code):
    """A Close of the host's own, as a drain's is, cuts the echoes short."""
    *echoes, (opcode, payload) = [frame for frame in websocket.wait().received.frames
                                  if frame[0] != ws.PING]
    assert websocket.ended and opcode == ws.CLOSE and payload in (ws.code(code), ws.code(1012))
    assert echoes == (messages if payload == ws.code(1000) else messages[:len(echoes)])


def delivered(visit):
    return [frame for frame in visit.wait_gone().received.frames if frame[0] != ws.PONG]


def closes(websocket, visit, messages, code=1000):
    websocket.answers_pings = False
    websocket.send_close(code)
    assert_echoed(websocket, messages, code)
    assert delivered(visit) == [*messages, (ws.CLOSE, ws.code(code))]


def stays_for_a_ping(websocket, visit, messages):
    websocket.wait_for(lambda: {ws.PING, ws.CLOSE} & set(dict(websocket.received.frames)))
    closes(websocket, visit, messages)


def says_too_much(websocket, visit, messages):
    websocket.send_frame(ws.BINARY, bytes(20001))
    closes(websocket, visit, messages, 1009)


def hangs_up(websocket, visit, messages):
    websocket.answers_pings = False
    websocket.hang_up()
    assert delivered(visit) in (messages, [*messages, (ws.CLOSE, ws.code(1001))])


def is_lost(websocket, visit, messages):
    websocket.disconnect(abort=True)
    frames = [frame for frame in delivered(visit) if frame != (ws.CLOSE, ws.code(1001))]
    assert frames == messages[:len(frames)]


def ruled_user(host, seed, stop, backend):
    rng, counts, visits = random.Random(seed), collections.Counter(), {}

    def serve(visit):
        visits[visit.target] = visit
        echo(visit)

    backend.routes[f"user{seed}"] = serve
    while not stop.wait(PAUSE / 10):
        transport, path = rng.choice(["h2", "http1"]), f"/ruled/user{seed}"
        end, = rng.choices([closes, says_too_much, hangs_up, is_lost, stays_for_a_ping],
                           [20, 20, 20, 20, 1])
        websocket = host.websocket(transport, path, end is not hangs_up and rng.random() < 0.5)
        messages = [(ws.BINARY, rng.randbytes(size(rng) // 16)) for _ in range(rng.randint(0, 20))]
        websocket.send(b"".join(ws.frame(*message) for message in messages))
        end(websocket, visits.pop(path), messages)
        websocket.disconnect()
        counts.update([f"{transport} {end.__name__}"] + ["drained"] * (
            1012 in websocket.received.close_codes))
    return counts


def phase(host, backend, seed, reloads):
    """A third of the run. Returns the memory and descriptors held at rest."""
    stop, counts, end = threading.Event(), collections.Counter(), time.monotonic() + SECONDS / 3
    with ThreadPoolExecutor(2 * USERS) as pool:
        users = [pool.submit(user, host, seed + number, stop) for number in range(USERS)]
        users += [pool.submit(ruled_user, host, seed + number, stop, backend)
                  for number in range(USERS)]
        try:
            while time.monotonic() < end and not any(each.done() for each in users):
                with Program(*ECHO_SERVERS["python-websockets"], port=host.ports["mortal"]):
                    time.sleep(min(5, SECONDS / 10))
                    counts.update(killed_backend=1, reload=reloads)
                    if reloads:
                        host.wait_exit(host.reload())
                backend.visits[:] = [visit for visit in backend.visits if not visit.gone]
        finally:
            stop.set()
        counts = sum((each.result() for each in users), counts)
    descriptors = settled(host.descriptors)
    print(f"{host.name}: {host.memory() >> 10} KiB and {descriptors} descriptors at rest after",
          ", ".join(f"{count} {name}" for name, count in sorted(counts.items())))
    return host.memory(), descriptors


@places(ruled="ping 3s; max_message 20000; message_rate 200/s burst=5; drain 20ms")
@configure(nginx="""
    proxy_buffering off;
    location /mortal/ {
        proxy_pass http://127.0.0.1:@port:mortal@;
        proxy_set_header Upgrade $http_upgrade;
        proxy_set_header Connection upgrade;
    }""", apache="ProxyPass /mortal/ ws://127.0.0.1:@port:mortal@/ retry=0")
def test_soak(host, backend):
    host.expect_log(host.BACKEND_REFUSED, host.RESPONSE_CUT_BY_FIN, host.UPLOAD_ABANDONED,
                    KILLED_BACKEND[host.name], "message over 20000 bytes", "is slowed down")
    backend.routes["truncate"] = lambda visit: visit.start_chunks(then=chunk(pattern(20000)))
    phase(host, backend, 100, reloads=True)
    memory, descriptors = phase(host, backend, 200, reloads=False)
    assert phase(host, backend, 300, reloads=False)[1] <= descriptors
    host.assert_memory_within(memory, 4 << 20)


@configure(nginx="keepalive_requests 10000000; access_log off; open_file_cache max=1;",
           apache=dict(config="MaxKeepAliveRequests 0", vhost="CustomLog /dev/null - env=never"))
def test_a_connection_that_lives_for_a_million_requests(host):
    def load(count):
        report = run("h2load", "-n", str(count), "-c", "1", "-m", "100", host.url("/empty.bin"),
                     timeout=1800).decode()
        assert f"{count} succeeded" in report, report

    load(5000)
    before = host.memory()
    load(REQUESTS)
    host.assert_memory_within(before, 8 << 20)
