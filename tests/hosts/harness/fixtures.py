"""The pytest side: which hosts a test runs on, and their start and end."""
import functools
import gc
import itertools

import pytest

from .apache import Apache
from .backend import Backend
from .nginx import Nginx
from .util import at_once, raise_descriptor_limit

HOSTS = {"nginx": Nginx, "apache": Apache}
TRANSPORTS = ["h2", "http1"]

# configure(nginx=..., apache=..., **for_both): each host's part is text, or a dict of options
# with the text under "config". Text from several marks is joined.
configure = pytest.mark.configure
only = pytest.mark.only


def places(**rules):
    """A mark that proxies /NAME/ as /ws/ is, under rules of its own.

    They are written as for nginx, without the prefix: places(small="max_message 1k; ping 2s").
    """
    def for_apache(rule):
        name, values = rule.split(maxsplit=1)
        return f"H2WS{name.title().replace('_', '')} {values}\n"

    nginx = apache = ""
    for name, text in rules.items():
        each = [rule.strip() for rule in text.split(";")]
        nginx += f"""location /{name}/ {{
            proxy_pass http://127.0.0.1:@backend@;
            proxy_set_header Upgrade $http_upgrade;
            proxy_set_header Connection upgrade;
            {" ".join(f"h2ws_{rule};" for rule in each)}
        }}\n"""
        apache += (f"ProxyPass /{name}/ http://127.0.0.1:@backend@/{name}/ upgrade=websocket\n"
                   f"<Location /{name}/>\n{''.join(map(for_apache, each))}</Location>\n")
    return configure(nginx=nginx, apache=apache)


def pytest_configure(config):
    config.addinivalue_line("markers", "configure: options for the host")
    config.addinivalue_line("markers", "only: the one host that has the feature")
    raise_descriptor_limit()


def pytest_collection_finish():
    """On a busy machine, a walk over pytest's own objects would stop a client for seconds."""
    gc.freeze()


def pytest_generate_tests(metafunc):
    if "kind" in metafunc.fixturenames:
        mark, file = metafunc.definition.get_closest_marker("only"), metafunc.definition.path.name
        named = [kind for kind in HOSTS if file.startswith(f"test_{kind}_")]
        metafunc.parametrize("kind", mark.args if mark else named or HOSTS)


def _options(kind, layers):
    options = {}
    for layer in layers:
        own = layer.get(kind, {})
        shared = {key: value for key, value in layer.items() if key not in HOSTS}
        for key, value in {**shared, **({"config": own} if isinstance(own, str) else own)}.items():
            options[key] = f"{options.get(key, '')}\n{value}" if key == "config" else value
    return options


@pytest.fixture
def backend():
    with Backend() as server:
        yield server


@pytest.fixture
def folder_options():
    """For each host of a folder's tests, if its conftest.py overrides this."""
    return {}


@pytest.fixture
def make_host(request, kind, backend, folder_options):
    """Makes hosts that are not yet started, from the test's marks and arguments like theirs."""
    made = request.node.hosts = []
    marks = [mark.kwargs for mark in request.node.iter_markers("configure")][::-1]

    def make(**layer):
        options = {"backend_port": backend.port, **_options(kind, [folder_options, *marks, layer])}
        made.append(HOSTS[kind](**options))
        return made[-1]

    yield make
    problems = [line for host in made if host.dir.exists() for line in host.finish()]
    if problems:
        pytest.fail("\n".join(["the host reported:", *problems[:20]]), pytrace=False)


@pytest.fixture
def host(make_host):
    return make_host().start()


@pytest.fixture
def client(host):
    return host.connect()


@pytest.fixture(params=TRANSPORTS)
def transport(request):
    """What a WebSocket's client speaks. Give it to host.websocket()."""
    return request.param


@pytest.fixture
def openers(host, backend):
    """`open_sink` for each transport. A test that has to wait long runs both at once with these."""
    numbers = itertools.count()

    def open_one(transport, place="/ws", route="sink", **options):
        path = f"{place}/{next(numbers)}/{route}"
        return host.websocket(transport, path, **options), backend.visit(path)

    return {transport: functools.partial(open_one, transport) for transport in TRANSPORTS}


@pytest.fixture
def open_sink(openers, transport):
    """Opens a WebSocket whose two ends the test plays, and returns the client's and the backend's.

    `place` is the part of the path that picks a location, and `route` picks what the backend does.
    """
    return openers[transport]


@pytest.fixture
def side_by_side(openers):
    """Runs functions that take `open_sink`, all at once and each on both transports."""
    def run(*cases):
        at_once(lambda job: job[0](job[1]), list(itertools.product(cases, openers.values())))

    return run


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed:
        for host in getattr(item, "hosts", []):
            lines = host.lines(r"^(?!.*(notice] .*(signal|worker|AH)|AH01906|AH01873))")
            report.sections.append(("error.log", "\n".join(lines[-15:])))
