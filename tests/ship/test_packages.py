"""What `make deb` built. `make test-installed` goes on to install it."""
import re

import pytest

from programs import BUILD, run

BINARIES = {
    "libnginx-mod-http-h2ws": "usr/lib/nginx/modules/ngx_http_h2ws_module.so",
    "libapache2-mod-h2ws": "usr/lib/apache2/modules/mod_h2ws.so",
    "libh2ws0": "usr/lib/*/libh2ws.so.0",
    "h2ws-cat": "usr/bin/h2ws-cat",
}


def package(name):
    [path] = BUILD.glob(f"{name}_*.deb")
    return path


def test_lintian_finds_no_error():
    run("lintian", "--fail-on=error", *map(package, [*BINARIES, "libh2ws-dev"]))


@pytest.mark.parametrize("name", BINARIES)
def test_the_binaries_are_hardened(name, tmp_path):
    run("dpkg-deb", "-x", package(name), tmp_path)
    [binary] = tmp_path.glob(BINARIES[name])
    elf = run("readelf", "-W", "--headers", "--dynamic", "--dyn-syms", binary)
    for mark in (r"Type: +DYN", "GNU_RELRO", "BIND_NOW", "__stack_chk_fail", r"__\w+printf_chk",
                 r"GNU_STACK.* RW "):
        assert re.search(mark, elf), mark


@pytest.mark.parametrize("name, dependency", [
    ("libnginx-mod-http-h2ws", "nginx-abi-1."), ("libapache2-mod-h2ws", "apache2-api-20120211"),
    ("libapache2-mod-h2ws", "apache2-bin (>= 2.4."), ("libh2ws-dev", "libh2ws0 (= ")])
def test_each_package_is_tied_to_what_it_was_built_for(name, dependency):
    assert dependency in run("dpkg-deb", "-f", package(name), "Depends")
