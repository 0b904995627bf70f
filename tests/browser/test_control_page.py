"""The control page, as a browser meets it."""
from harness.board import PAGES, listed
from harness.fixtures import configure
from harness.util import until

pytestmark = configure(**PAGES, files={"page.html": "<!doctype html><link rel=icon href=data:,>"})
PATH = "/ws/<img/src=x/onerror=document.title=1>/echo"


def test_a_person_sees_the_table_and_a_peers_text_as_text(browser, host):
    host.websocket("http1", PATH)
    browser.visit(host.url("/sockets"))
    assert browser.run("""return [document.title, document.images.length,
                                  document.querySelector("td:nth-child(7)").textContent]""") \
        == ["Open WebSockets", 0, PATH]
    browser.visit(host.url("/page.html"))  # or it would go on refreshing


def test_no_page_can_read_it_or_drain_a_socket(browser, host):
    websocket = host.websocket("http1")
    for origin in host.url("/"), host.url("/", tls=False):
        browser.visit(origin + "page.html")
        assert browser.run(f"""
            const url = "{host.url("/sockets?id=1")}";
            const frame = document.body.appendChild(document.createElement("iframe"));
            await new Promise(resolve => Object.assign(frame, {{ onload: resolve, src: url }}));
            const answers = await Promise.all(["GET", "DELETE"].map(
                method => fetch(url, {{ method }}).then(answer => answer.ok, () => false)));
            return [...answers, Boolean(frame.contentDocument?.querySelector("table"))];""") \
            == [False, False, False]
    until(lambda: len(host.lines(r"/sockets\S* HTTP/\S+ 403", "access.log")) == 6, "six refusals")
    assert listed(host)[0]["state"] == "open" and websocket.echo()
