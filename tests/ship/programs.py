"""Runs what is built, and the other servers that it is tried against."""
import contextlib
import os
import subprocess

from harness.util import PATIENCE, ROOT, listening, until

BUILD = ROOT / os.environ.get("BUILD", "build")
CAT = BUILD / "h2ws-cat"


def run(*command, **options):
    """Returns what a command that must succeed printed."""
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make(*arguments):
    environment = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
    return run("make", "-s", "-C", ROOT, *arguments, env=environment)


def cat(*arguments, input=b""):
    done = subprocess.run([CAT, "-t", str(PATIENCE), *map(str, arguments)], input=input,
                          capture_output=True, timeout=3 * PATIENCE)
    return done.returncode, done.stdout, done.stderr.decode()


@contextlib.contextmanager
def started(*command, **options):
    with subprocess.Popen([*map(str, command)], **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def serving(port, *command, **options):
    with started(*command, **options) as process:
        until(lambda: listening(port), f"{command[0]} to listen")
        yield process
