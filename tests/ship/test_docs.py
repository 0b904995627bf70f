"""The manual against the product: its examples load, its lists are whole and its links lead on."""
import ctypes
import itertools
import os
import re
import textwrap

import pytest

from harness.apache import Apache
from harness.nginx import Nginx
from harness.util import ROOT, certificate
from programs import BUILD

MANUAL = ROOT / os.environ.get("H2WS_MANUAL", ".")  # another release's, for its examples
PAGES = [MANUAL / "README.md", *sorted(MANUAL.glob("docs/*.md"))]

APACHE_MODULES = ("alias auth_basic authn_core authn_file authz_host authz_user headers rewrite "
                  "proxy_balancer proxy_wstunnel lbmethod_byrequests slotmem_shm status").split()
NGINX_MAIN = r"^(load_module|worker_\w+|error_log) [^;]*;|^events \{[^}]*\}"
NGINX_HTTP = r"^(map|upstream) [^{]*\{[^}]*\}|^log_format ('[^']*'|[^;'])*;"


def examples(language):
    found = [pytest.param(textwrap.dedent(match[1]),
                          id=f"{page.name}:{text.count(chr(10), 0, match.start()) + 1}")
             for page in PAGES for text in [page.read_text()]
             for match in re.finditer(rf"```{language}\n(.*?)```", text, re.S)]
    assert found
    return found


def localise(example):
    """Swaps the files of an operator's machine for the test's."""
    example = re.sub(r"\S+\.(pem|crt|key)\b", certificate("localhost"), example)
    return re.sub(r"/var/log/\w+|\$\{APACHE_LOG_DIR\}|\blogs(?=/)", "@dir@", example)


def take(pattern, text):
    """Returns what matches, and the rest."""
    return ("\n".join(match[0] for match in re.finditer(pattern, text, re.M)),
            re.sub(pattern, "", text, flags=re.M))


def assert_loads(host):
    passed, said = host.test_config()
    host.finish()
    assert passed and "[warn]" not in said, said


@pytest.mark.parametrize("example", examples("nginx"))
def test_nginx_loads_the_example(example):
    # nginx -t binds each port.
    example = re.sub(r"listen (\[::\]:)?(?:[\d.]+:)?(\d+)",
                     lambda m: f"listen 127.0.0.1:@port:p{m[2]}{'v6' * bool(m[1])}@",
                     localise(example))
    main, example = take(NGINX_MAIN, example)
    if whole := re.search(r"^http \{(.*)^\}", example, re.M | re.S):
        example = textwrap.dedent(whole[1])
    http, example = take(NGINX_HTTP, example)
    if not whole and not re.search(r"^server \{", example, re.M):
        example = f"server {{ listen 127.0.0.1:@plain@; h2ws on;\n{example}\n}}"

    host = Nginx()
    main = re.sub(r"(?<=load_module )\S*/ngx_http_h2ws_module.so", str(host.module), main)
    temporary = "".join(f"{kind}_temp_path @dir@/{kind};"
                        for kind in "client_body proxy fastcgi uwsgi scgi".split())
    host.template = f"""
        {"" if "load_module" in main else f"load_module {host.module};"}
        {main}
        {"" if "events" in main else "events {}"}
        pid @dir@/pid;
        http {{
            access_log @dir@/access.log; {temporary}
            {http}
            {example}
        }}"""
    assert_loads(host)


@pytest.mark.parametrize("example", examples("apache"))
def test_apache_loads_the_example(example):
    host = Apache(modules=APACHE_MODULES)
    host.config = re.sub(r"\S*/mod_h2ws.so", str(host.module), localise(example))
    assert_loads(host)


def sources(folder):
    return "".join(path.read_text() for path in (ROOT / folder).rglob("*.c"))


def documented(page, pattern):
    """The names that stand as code in the page."""
    return set(re.findall(rf"`({pattern})[ `]", (ROOT / "docs" / page).read_text()))


def test_the_reference_lists_exactly_the_directives_and_metrics_of_nginx():
    directives = set(re.findall(r'ngx_string\("(h2ws\w*)"\),\s*NGX_', sources("ngx_module")))
    with Nginx(config="location = /metrics { h2ws_status; }") as host:
        page = host.connect().get("/metrics").body.decode()
    metrics = set(re.findall(r"^# TYPE (\w+)", page, re.M))
    assert documented("directives.md", r"h2ws\w*") == directives | metrics
    assert set(re.findall(r'cause="(\w+)"', page)) <= documented("directives.md", r"\w+")
    assert set(re.findall(r'limit="(\w+)"', page)) <= documented("security.md", r"\w+")


def test_the_reference_lists_exactly_the_directives_of_apache():
    directives = set(re.findall(r'^    \w+\("(H2\w+)", ', sources("apache_module"), re.M))
    own = {name for name in directives if name.startswith("H2WS")}
    assert documented("directives.md", r"H2WS(?:[A-Z]\w+)?") == own
    assert documented("apache.md", r"H2(?!WS)[A-Z]\w+") == directives - own


def test_the_reference_lists_every_variable():
    library = ctypes.CDLL(str(next(BUILD.glob("libh2ws.so.*"))))
    library.h2ws_variable_name.restype = ctypes.c_char_p
    names = itertools.takewhile(bool, map(library.h2ws_variable_name, itertools.count()))
    assert set() < {name.decode() for name in names} <= documented("directives.md", r"\w+")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
