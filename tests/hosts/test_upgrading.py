"""A reload with another file of the module."""
import re
import shutil

from harness import board
from harness.fixtures import configure, only
from harness.util import VERSION

LOADED = rf"notice\].* h2ws {re.escape(VERSION)} is loaded$"


def install(host, name):
    """Has the host load a copy of its module under this name, as a package would put it there."""
    host.module = shutil.copy(host.module, host.dir / "new").replace(host.dir / name)


def modules_of(pid):
    with open(f"/proc/{pid}/maps") as maps:
        return set(re.findall(r"/(h2ws-\d\.so.*)", maps.read()))


@configure(**board.PAGES)
def test_a_newer_file_takes_over_and_sees_the_older_ones_sockets(make_host, transport):
    host = make_host()
    install(host, "h2ws-1.so")
    older = host.start().websocket(transport)
    assert len(host.wait_log(LOADED)) == 1

    install(host, "h2ws-2.so")
    (client := host.connect()).get("/small.bin")
    old = host.reload()
    client.wait(lambda: client.goaways, "the old worker to stop accepting")
    assert len(host.wait_log(LOADED, count=2)) == 2
    assert [modules_of(pid) for pid in set(host.workers()) - old] == [{"h2ws-2.so"}]
    assert host.websocket(transport).echo() and older.echo()
    assert len({each["pid"] for each in board.listed(host, count=2)}) == 2
    older.send_close()
    older.wait().disconnect()
    client.close()
    host.wait_exit(old)


@only("nginx")
def test_a_reload_that_keeps_replaced_code_says_so(make_host):
    host = make_host()
    install(host, "h2ws-1.so")
    host.start().reload()
    assert not host.lines("replaced")

    install(host, "h2ws-1.so")
    old = host.reload()
    assert [modules_of(pid) for pid in set(host.workers()) - old] == [{"h2ws-1.so (deleted)"}]
    host.wait_log(rf'h2ws-1.so" has been replaced, but version {VERSION} still runs')
