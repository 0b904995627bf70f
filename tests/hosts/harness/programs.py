"""Backends that are other people's programs."""
import contextlib
import os
import sys
import tempfile
from pathlib import Path

from .util import ROOT, Port, listening, running, until

BACKENDS = ROOT / "tests/hosts/backends"
ECHO_SERVERS = {"python-websockets": [sys.executable, BACKENDS / "echo.py"],
                "node-ws": ["node", BACKENDS / "echo.js"]}


class Program(contextlib.ExitStack):
    """A server that is given its port as its last argument."""

    def __init__(self, *command, port=None):
        super().__init__()
        self.reservation = port or Port()
        self.port = self.reservation.number
        self.output = self.enter_context(tempfile.NamedTemporaryFile())
        # Debian's packages, which a Node.js from elsewhere does not look for.
        modules = f"{os.environ.get('NODE_PATH', '')}:/usr/share/nodejs"
        self.process = self.enter_context(running(*command, str(self.port), stdout=self.output,
                                                  env={**os.environ, "NODE_PATH": modules}))
        until(lambda: self.process.poll() is not None or listening(self.port), command)
        assert self.process.poll() is None, f"{command} did not start"

    def wait_lines(self, word, count=1):
        """Waits for it to print `count` lines that start with `word`, and returns their ends."""
        def found():
            lines = Path(self.output.name).read_text().splitlines()
            return [line[len(word) + 1:] for line in lines if line.startswith(f"{word} ")]
        until(lambda: len(found()) >= count, f"the backend to report {word}")
        return found()

    def close_codes(self, path, count=1):
        return [int(code) for code in self.wait_lines(path, count)]
