"""A soak across an edge and an origin, which are both reloaded. Every byte is checked.

It runs for SOAK_SECONDS, or briefly. Reloads fall in the first third only, as in test_soak.py.
"""
import collections
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import board, ws
from harness.backend import Backend, echo
from harness.fixtures import HOSTS, TRANSPORTS, configure
from harness.util import settled
from test_soak import SECONDS, size

USERS = 6


def user(edge, application, seed, stop):
    rng, counts, visits = random.Random(seed), collections.Counter(), {}

    def serve(visit):
        visits[visit.target] = visit
        echo(visit)

    application.routes[f"user{seed}"] = serve
    while not stop.wait(0.02):
        transport, path = rng.choice(TRANSPORTS), f"/ws/user{seed}"
        websocket = edge.websocket(transport, path, tls=rng.random() < 0.3)
        messages = [(ws.BINARY, rng.randbytes(size(rng))) for _ in range(rng.randint(0, 6))]
        for _, payload in messages:
            assert websocket.echo(payload)
            stop.wait(rng.uniform(0, 0.05))
        end = rng.choice(["closes", "is lost", *["reloads its page"] * (transport == "h2")])
        if end == "closes":
            websocket.send_close(4000)
            assert websocket.receive() == (ws.CLOSE, ws.code(4000)) and websocket.wait().ended
            messages.append((ws.CLOSE, ws.code(4000)))
        elif end == "reloads its page":
            websocket.reset()
            websocket.client.try_sync()
            messages.append((ws.CLOSE, ws.code(1001)))
        websocket.disconnect(abort=end == "is lost")
        assert visits.pop(path).wait_gone().received.frames == messages
        counts.update([f"{transport} {end}"])
    return counts


def phase(tiers, application, seed, reloads):
    """Returns the memory and the descriptors that each tier holds at rest."""
    stop, counts, end = threading.Event(), collections.Counter(), time.monotonic() + SECONDS / 3
    with ThreadPoolExecutor(USERS) as pool:
        users = [pool.submit(user, tiers[0], application, seed + n, stop) for n in range(USERS)]
        try:
            while time.monotonic() < end and not any(each.done() for each in users):
                for tier in tiers:
                    time.sleep(min(2, SECONDS / 20))
                    counts.update(reload=reloads)
                    if reloads:
                        tier.wait_exit(tier.reload())
                application.visits[:] = [visit for visit in application.visits if not visit.gone]
        finally:
            stop.set()
        counts = sum((each.result() for each in users), counts)
    held = [(tier.memory(), settled(tier.descriptors)) for tier in tiers]
    print(f"{[tier.name for tier in tiers]} hold {held} after {dict(counts)}")
    return held


@configure(**board.PAGES)
@pytest.mark.parametrize("other", HOSTS)
def test_two_tiers(make_host, other):
    with Backend() as application, HOSTS[other](application.port) as origin, \
            make_host(backend_port=origin.plain, multiplex=3) as edge:
        tiers = edge, origin
        phase(tiers, application, 100, reloads=True)
        before = phase(tiers, application, 200, reloads=False)
        after = phase(tiers, application, 300, reloads=False)
        for tier, (memory, descriptors), (_, left) in zip(tiers, before, after):
            assert left <= descriptors + USERS // 3
            tier.assert_memory_within(memory, 4 << 20)
        board.expect(edge, dict(backend_streams_open=0, backend_connections_lost_total=0,
                                backend_stalls_total=0))
