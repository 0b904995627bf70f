"""Builds the C code in neighbours/, which tests load into a host."""
import atexit
import functools
import os
import shutil
import tempfile

from .util import ROOT, run


@functools.cache
def neighbour(name):
    """The path of the shared object made from neighbours/NAME.c."""
    folder = tempfile.mkdtemp(prefix="h2ws-neighbour-")
    os.chmod(folder, 0o755)
    atexit.register(shutil.rmtree, folder)
    includes = [f"-isystem{run('apxs', '-q', key, text=True).strip()}"
                for key in ("INCLUDEDIR", "APR_INCLUDEDIR")]
    run("cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Wno-unused-parameter",
        "-Werror", *includes, "-o", f"{folder}/{name}.so",
        ROOT / f"tests/hosts/neighbours/{name}.c")
    return f"{folder}/{name}.so"
