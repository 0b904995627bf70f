"""Runs a host and the demo's backend from a private folder on loopback, until a signal comes."""
import asyncio
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import backend

HERE = Path(__file__).parent
MODULES = {"nginx": "ngx_http_h2ws_module.so", "apache": "mod_h2ws.so"}


def choose_port(wanted: str = "0") -> int:
    """That port, or for 0 any free one."""
    try:
        with socket.create_server(("127.0.0.1", int(wanted))) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError, ValueError) as error:
        sys.exit(f"auto/demo: cannot listen on PORT={wanted}: {error}")


def apxs(variable: str) -> str:
    return subprocess.check_output([os.environ.get("APXS", "apxs"), "-q", variable],
                                   text=True).strip()


def prepare(host: str, folder: Path, values: dict[str, object]) -> list[str]:
    """Fills the folder, and returns the command that runs the host in the foreground."""
    shutil.copytree(HERE / "www", folder / "www")
    # A host started by root serves files as another user, whatever the clone's modes are.
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o755 if path.is_dir() else 0o644)
    subprocess.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30"
        " -subj /CN=localhost -addext subjectAltName=DNS:localhost"
        " -addext basicConstraints=CA:FALSE -keyout key.pem -out cert.pem".split(),
        cwd=folder, check=True, capture_output=True)

    conf = folder / f"{host}.conf"
    if host == "nginx":
        command = ["nginx", "-p", str(folder), "-c", str(conf), "-e", "stderr"]
    else:
        command = [f"{apxs('SBINDIR')}/{apxs('TARGET')}", "-d", str(folder), "-f", str(conf),
                   "-DFOREGROUND"]
        values = {**values, "STOCK": apxs("LIBEXECDIR")}
    text = (HERE / conf.name).read_text()
    for name, value in values.items():
        text = text.replace(f"@{name}@", str(value))
    conf.write_text(text)
    return command


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def serve(host: str, module: Path, folder: Path) -> int:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    control = choose_port()
    async with backend.listen(control) as echo:
        port = choose_port(os.environ.get("PORT") or "0")
        command = prepare(host, folder, {
            "MODULE": module, "PORT": port, "CONTROL": control,
            "BACKEND": next(iter(echo.sockets)).getsockname()[1]})
        # Apache signals its whole process group when it stops, so the host gets one of its own.
        server = await asyncio.create_subprocess_exec(*command, start_new_session=True)
        exited = asyncio.create_task(server.wait())
        exited.add_done_callback(lambda _: stop.set())
        try:
            while not stop.is_set() and not listening(port):
                await asyncio.sleep(0.05)
            if not stop.is_set():
                print(f"\n    https://localhost:{port}/\n\n"
                      "The certificate is self-signed, so accept the browser's warning.\n"
                      f"The operator's view is http://127.0.0.1:{control}/sockets and /metrics.\n"
                      f"The configuration and the access log are in {folder}. Ctrl-C stops.",
                      flush=True)
            await stop.wait()
            if exited.done():
                print(f"auto/demo: {host} exited with status {exited.result()}", file=sys.stderr)
                return 1
            return 0
        finally:
            if not exited.done():
                server.terminate()
                await exited


def main(host: str, build: str) -> int:
    os.environ["PATH"] += ":/usr/sbin"
    with tempfile.TemporaryDirectory(prefix="h2ws-demo-") as folder:
        return asyncio.run(serve(host, Path(build, MODULES[host]).resolve(), Path(folder)))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
