"""Headless Chromium and Firefox, each driven over its own remote protocol."""
import contextlib
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from harness import ws
from harness.client import dial
from harness.http1 import Http1WebSocket
from harness.util import PATIENCE, running, until


class Browser(contextlib.ExitStack):
    leaves_at_goaway = False

    def start(self):
        self.profile = Path(self.enter_context(
            tempfile.TemporaryDirectory(prefix="h2ws-browser-", ignore_cleanup_errors=True)))
        log = self.profile / "output"
        with log.open("w") as output:
            self.enter_context(running(*self.command(), stdout=output, stderr=subprocess.STDOUT,
                                       env={**os.environ, "HOME": self.profile}))
        address = until(lambda: re.search(r"listening on ws://127.0.0.1:(\d+)(\S*)\n",
                                          log.read_text()), "the browser", 6 * PATIENCE)
        sock = self.enter_context(dial(int(address[1]), tls=False))
        sock.settimeout(6 * PATIENCE)
        self.remote, self.calls, self.route = Http1WebSocket(sock, address[2] or "/session"), 0, {}
        self.attach()
        return self

    def call(self, method, **params):
        self.calls += 1
        self.remote.send_frame(ws.TEXT, json.dumps(
            {"id": self.calls, "method": method, "params": params, **self.route}).encode())
        reply = self.receive(lambda message: message.get("id") == self.calls)
        assert "result" in reply, reply
        return reply["result"]

    def receive(self, wanted):
        while not wanted(message := json.loads(self.remote.receive()[1])):
            pass
        return message

    def run(self, script):
        """Runs the body of an async function in the page, and returns its result."""
        result = self.evaluate(f"(async () => {{ {script} }})().then(v => JSON.stringify([v]))")
        assert "exceptionDetails" not in result, result["exceptionDetails"]
        return json.loads(result["result"]["value"])[0]


class Chromium(Browser):
    def command(self):
        return ["chromium", "--headless", "--disable-gpu", "--no-first-run", "--no-proxy-server",
                "--disable-background-networking", "--disable-component-update",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                "--ignore-certificate-errors", "--disable-back-forward-cache",
                "--remote-debugging-port=0", f"--user-data-dir={self.profile}",
                # Its sandbox starts neither as root nor in a chroot, and it sees only our pages.
                "--no-sandbox", "about:blank"]

    def attach(self):
        target = self.call("Target.createTarget", url="about:blank")
        self.route = self.call("Target.attachToTarget", **target, flatten=True)
        self.call("Page.enable")
        self.call("Page.setLifecycleEventsEnabled", enabled=True)

    def evaluate(self, expression):
        return self.call("Runtime.evaluate", expression=expression, awaitPromise=True)

    def visit(self, url):
        loader = self.call("Page.navigate", url=url)["loaderId"]
        self.receive(lambda event: {"name": "load", "loaderId": loader}.items()
                     <= event.get("params", {}).items())

    def reload(self):
        self.call("Page.reload")
        self.receive(lambda event: event.get("method") == "Page.frameNavigated")
        self.receive(lambda event: event.get("method") == "Page.loadEventFired")


class Firefox(Browser):
    PREFERENCES = {"network.dns.disabled": True, "network.proxy.type": 0,
                   "browser.sessionhistory.max_total_viewers": 0}

    def command(self):
        (self.profile / "user.js").write_text("".join(
            f'user_pref("{name}", {json.dumps(value)});\n'
            for name, value in self.PREFERENCES.items()))
        return ["firefox-esr", "--headless", "--no-remote", "--profile", self.profile,
                "--remote-debugging-port=0"]

    def attach(self):
        new = self.call("session.new", capabilities={"alwaysMatch": {"acceptInsecureCerts": True}})
        self.leaves_at_goaway = int(new["capabilities"]["browserVersion"].split(".")[0]) <= 140
        self.tab = {"context": self.call("browsingContext.create", type="tab")["context"]}

    def evaluate(self, expression):
        return self.call("script.evaluate", expression=expression, awaitPromise=True,
                         target=self.tab)

    def visit(self, url):
        self.call("browsingContext.navigate", **self.tab, url=url, wait="complete")

    def reload(self):
        self.call("browsingContext.reload", **self.tab, wait="complete")
