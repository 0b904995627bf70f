"""`make install`, and programs built against what it installs."""
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import h2, ws
from harness.client import Client, dial
from harness.util import ROOT, VERSION, Port, certificate
from programs import BUILD, cat, make, run, serving

EXPORTS = Path(__file__).with_name("exports.txt").read_text().split()
STRICT = ["-Wall", "-Wextra", "-Werror"]

CPLUSPLUS = """
#include <h2ws_board.h>
#include <h2ws_loop.h>
#include <h2ws_pool.h>
#include <h2ws_relay.h>
#include <h2ws_upgrade.h>
#include <iostream>
int main() { std::cout << h2ws_error_name(H2WS_CANCEL) << H2WS_VERSION; }
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    make(f"BUILD={os.path.relpath(BUILD, ROOT)}", f"PREFIX={folder}", "install-library")
    return folder


def pkg_config(prefix, *arguments):
    return run("pkg-config", *arguments,
               env={**os.environ, "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}).split()


def symbols(*arguments):
    return sorted(run("nm", "--defined-only", "--extern-only", "-j", *arguments).split())


def test_install_writes_only_under_destdir_and_prefix(tmp_path):
    make(f"BUILD={os.path.relpath(BUILD, ROOT)}", f"DESTDIR={tmp_path}", "PREFIX=/opt/x", "install")
    files = [path for path in tmp_path.rglob("*") if not path.is_dir()]
    assert sorted(str(path.relative_to(tmp_path / "opt/x")) for path in files) == [
        "bin/h2ws-cat", "include/h2ws.h", "include/h2ws_board.h", "include/h2ws_loop.h",
        "include/h2ws_pool.h", "include/h2ws_relay.h", "include/h2ws_upgrade.h",
        "lib/apache2/modules/mod_h2ws.so", "lib/libh2ws.a",
        "lib/libh2ws.so", "lib/libh2ws.so.0", f"lib/libh2ws.so.{VERSION}",
        "lib/nginx/modules/ngx_http_h2ws_module.so", "lib/pkgconfig/h2ws.pc",
        "share/man/man1/h2ws-cat.1"]
    assert pkg_config(tmp_path / "opt/x", "--libs", "h2ws") == ["-L/opt/x/lib", "-lh2ws"]
    assert pkg_config(tmp_path / "opt/x", "--modversion", "h2ws") == [VERSION]


def test_the_exports_are_the_committed_list(prefix):
    assert symbols("-D", prefix / "lib/libh2ws.so") == EXPORTS


def test_the_headers_declare_exactly_the_exports(prefix):
    header = "".join(path.read_text() for path in (prefix / "include").iterdir())
    assert sorted(re.findall(r"^H2WS_API [^(]*?(\w+)\(", header, re.M)) == EXPORTS


def test_the_headers_keep_the_numbers_and_layouts_that_were_released(prefix):
    run("cc", "-std=c11", *STRICT, "-fsyntax-only", ROOT / "tests/ship/released.c",
        *pkg_config(prefix, "--cflags", "h2ws"))


def test_the_static_library_exports_the_same(prefix):
    names = symbols(prefix / "lib/libh2ws.a")
    assert [name for name in names if not name.endswith(":")] == EXPORTS


def test_the_modules_do_not_export_the_engine():
    """Another copy of libh2ws in the same server must not be mixed up with theirs."""
    for module in ("ngx_http_h2ws_module.so", "mod_h2ws.so"):
        assert not set(symbols("-D", BUILD / module)) & set(EXPORTS)


def test_the_library_needs_only_libc_and_libcrypto(prefix):
    dynamic = run("readelf", "-d", prefix / "lib/libh2ws.so")
    assert sorted(re.findall(r"Shared library: \[(\w+)", dynamic)) == ["libc", "libcrypto"]
    assert "soname: [libh2ws.so.0]" in dynamic


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_the_header_works_from_cplusplus_with_the_static_library(prefix, tmp_path, compiler):
    libraries = pkg_config(prefix, "--static", "--cflags", "--libs", "h2ws")
    run(compiler, "-std=c++11", "-pedantic", *STRICT, "-xc++", "-", "-o", tmp_path / "a",
        *(flag.replace("-lh2ws", "-l:libh2ws.a") for flag in libraries), input=CPLUSPLUS)
    assert run(tmp_path / "a") == f"CANCEL{VERSION}"


def test_clang_builds_the_same_library_and_the_client(tmp_path):
    make(f"BUILD={tmp_path}", "CC=clang", "CFLAGS=", "WERROR=-Werror", "library", "client")
    assert symbols("-D", tmp_path / f"libh2ws.so.{VERSION}") == EXPORTS
    assert run(tmp_path / "h2ws-cat", "--version") == f"h2ws-cat {VERSION}\n"


def test_the_manuals_output_loop_sends_the_reset_for_a_gap_that_cannot_be_filled(prefix, tmp_path):
    manual = (ROOT / "docs/embedding.md").read_text()
    loop, = re.findall(r"```c\n(static int\nsend_output.*?)```", manual, re.S)
    (tmp_path / "loop.inc").write_text(loop)
    run("cc", *STRICT, f"-I{tmp_path}", "-o", tmp_path / "a", ROOT / "tests/ship/gap_loop.c",
        *pkg_config(prefix, "--cflags", "--libs", "h2ws"), f"-Wl,-rpath,{prefix}/lib")
    request = h2.PREFACE + h2.settings({}) + h2.headers(1, b"\x82\x87\x84\1\1a")
    done = subprocess.run([tmp_path / "a"], input=request, capture_output=True, check=True)
    assert done.stdout.endswith(h2.rst_stream(1, h2.INTERNAL_ERROR))


def test_the_manuals_turn_for_http1_relays_a_socket_under_its_rules(prefix, tmp_path):
    manual = (ROOT / "docs/embedding.md").read_text()
    turn, = re.findall(r"```c\n(static void\non_client_bytes.*?)```", manual, re.S)
    (tmp_path / "turn.inc").write_text(turn)
    run("cc", *STRICT, f"-I{tmp_path}", "-o", tmp_path / "a", ROOT / "tests/ship/upgrade_turn.c",
        *pkg_config(prefix, "--cflags", "--libs", "h2ws"), f"-Wl,-rpath,{prefix}/lib")
    fits = ws.frame(ws.TEXT, b"fits", masked=True)
    too_long = ws.frame(ws.TEXT, b"too long", masked=True)
    done = subprocess.run([tmp_path / "a"], input=fits + too_long, capture_output=True, check=True)
    assert done.stdout == ws.frame(ws.CLOSE, ws.code(1009), masked=False)
    assert done.stderr == fits + ws.frame(ws.CLOSE, ws.code(1009), masked=True, key=b"****")


@pytest.fixture(scope="module")
def example(prefix):
    """The port of the example server, which AddressSanitizer would stop at its first fault."""
    port, pem, program = Port(), certificate("localhost"), prefix / "echo_server"
    run("cc", *STRICT, "-fsanitize=address", "-o", program, ROOT / "engine/examples/echo_server.c",
        *pkg_config(prefix, "--cflags", "--libs", "h2ws", "openssl"), f"-Wl,-rpath,{prefix}/lib")
    assert "[libh2ws.so.0]" in run("readelf", "-d", program)
    with serving(port.number, program, port.number, pem, pem) as process:
        yield port.number
        assert process.poll() is None


def test_the_example_echoes_more_than_any_window(example):
    text = b"".join(b"%d" % number * 3000 + b"\n" for number in range(500)) + b"x" * 10**6 + b"\n"
    assert cat("-k", "-n501", f"wss://localhost:{example}/", input=text) == (0, text, "")


def test_the_example_serves_pages_and_survives_resets(example):
    client = Client(dial(example))
    first, second = client.websocket("/"), client.websocket("/")
    first.reset()
    assert second.echo(b"still here")
    second.send_close()
    assert second.receive() == (ws.CLOSE, ws.code(1000))
    assert client.get("/").body == b"Open a WebSocket here.\n"


def test_the_example_turns_http1_away(example):
    done = subprocess.run(["curl", "-ksS", "--http1.1", f"https://127.0.0.1:{example}/"],
                          capture_output=True, text=True)
    assert "no application protocol" in done.stderr
