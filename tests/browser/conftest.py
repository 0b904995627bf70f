import pytest

from browsers import Chromium, Firefox

pytest_plugins = ["harness.fixtures"]


# A browser is slow to start, so one process runs all of its tests.
@pytest.fixture(scope="session", params=[
    pytest.param(kind, id=kind.__name__.lower(), marks=pytest.mark.xdist_group(kind.__name__))
    for kind in (Chromium, Firefox)])
def browser(request):
    with request.param() as started:
        yield started.start()
