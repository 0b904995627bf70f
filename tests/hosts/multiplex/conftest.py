"""In this folder, `backend` takes WebSockets on HTTP/2, and the hosts put them there."""
import pytest

from harness.sharing import SharingBackend


@pytest.fixture
def backend():
    with SharingBackend() as server:
        yield server


@pytest.fixture
def make_host(make_host):
    return lambda **layer: make_host(**{"multiplex": "on", **layer})
