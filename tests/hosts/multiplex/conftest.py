"""In this folder, `backend` takes WebSockets on HTTP/2, and the hosts put them there."""
import pytest

from harness.sharing import SharingBackend


@pytest.fixture
def backend():
    with SharingBackend() as server:
        yield server


@pytest.fixture
def folder_options():
    return {"multiplex": "on"}
