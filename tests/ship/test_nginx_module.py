"""auto/nginx-module, which builds the module for an nginx that was built elsewhere."""
import os
import re
import subprocess

import pytest

from harness.backend import Backend
from harness.nginx import Nginx
from harness.util import ROOT

SOURCE = "/usr/share/nginx/src"
STALE = "--add-module=/gone/module --add-dynamic-module='/gone/a module' --with-openssl-opt='a b'"


@pytest.fixture
def build(tmp_path):
    def run(edit="", source=SOURCE):
        """For Debian's nginx, with its -V changed by a script for sed."""
        nginx = tmp_path / "nginx"
        nginx.write_text(f"""#!/bin/sh
            [ "$1" = -V ] || exec {Nginx.PROGRAM} "$@"
            {Nginx.PROGRAM} -V 2>&1 | sed "{edit}"
        """)
        nginx.chmod(0o755)
        done = subprocess.run([ROOT / "auto/nginx-module", nginx, source, tmp_path], text=True,
                              env={**os.environ, "MAKEFLAGS": "", "CFLAGS": "-O0"},
                              capture_output=True)
        return done.returncode, done.stdout, done.stderr

    return run


def test_the_paths_of_another_machine_do_not_matter(build, tmp_path):
    module = tmp_path / Nginx.MODULE
    assert build(f"s|arguments:|& {STALE}|") == (0, f"load_module {module};\n", "")
    with Backend() as backend, Nginx(backend.port, module=module) as host:
        assert host.websocket("h2").echo()


def test_a_module_that_nginx_refuses_is_not_handed_over(build, tmp_path):
    status, output, errors = build("s|--with-compat||")
    assert (status, output) == (1, "") and not (tmp_path / Nginx.MODULE).exists()
    assert re.search("is not binary compatible.*refuses the module", errors, re.S)


def test_a_source_of_another_version_is_named(build, tmp_path):
    assert build("s|nginx/1.*|nginx/1.99.0|") == (
        1, "", f"auto/nginx-module: {tmp_path}/nginx is version 1.99.0, and {SOURCE} is another\n")


def test_a_folder_without_nginx_is_named(build, tmp_path):
    assert build(source=tmp_path) == (
        1, "", f"auto/nginx-module: {tmp_path} is no source tree of nginx\n")
