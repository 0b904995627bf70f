"""The demo's backend: an ordinary HTTP/1.1 WebSocket server that knows nothing of HTTP/2.

/ws/echo echoes. With ?page=ID it first sends what the host said about the socket, and
/ws/report?page=ID tells how that page's sockets ended. No web page may use the host's control
page, so /ws/drain?page=ID plays the operator who does.
"""
import asyncio
import contextlib
import dataclasses
import functools
import http.client
import json
from http import HTTPStatus
from urllib.parse import parse_qs, urlsplit

from websockets.datastructures import Headers
from websockets.exceptions import ConnectionClosed
from websockets.legacy.server import HTTPResponse, Serve, WebSocketServerProtocol

PAGES_KEPT = 100
DRAIN = "/sockets?zone=demo&within=4s"


@dataclasses.dataclass
class Socket:
    protocol: str
    port: str
    stream: str
    messages: int = 0
    close_code: int | None = None


pages: dict[str, list[Socket]] = {}


def page_of(target: str) -> str:
    return parse_qs(urlsplit(target).query).get("page", [""])[0]


def drain(control: int) -> dict[str, str]:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", control)) as connection:
        connection.request("DELETE", DRAIN)
        return {"url": f"http://127.0.0.1:{control}{DRAIN}",
                "answer": connection.getresponse().read().decode().strip()}


async def route(control: int, target: str, _: Headers) -> HTTPResponse | None:
    """Answers every request but the WebSocket's."""
    path, sockets = urlsplit(target).path, pages.get(page_of(target), [])
    answer: object
    if path == "/ws/echo":
        return None
    if path == "/ws/report":
        answer = [dataclasses.asdict(socket) for socket in sockets]
    elif path == "/ws/drain" and sockets:
        answer = await asyncio.to_thread(drain, control)
    else:
        return HTTPStatus.NOT_FOUND, [], b"Try /ws/echo.\n"
    return (HTTPStatus.OK, [("Content-Type", "application/json"), ("Cache-Control", "no-store")],
            json.dumps(answer).encode())


async def echo(peer: WebSocketServerProtocol) -> None:
    said = peer.request_headers.get
    socket = Socket(said("X-Protocol", ""), said("X-Port", ""), said("X-Stream", ""))
    with contextlib.suppress(ConnectionClosed):
        if page := page_of(peer.path):
            pages.setdefault(page, []).append(socket)
            if len(pages) > PAGES_KEPT:
                del pages[next(iter(pages))]
            await peer.send(json.dumps(dataclasses.asdict(socket)))
        async for message in peer:
            socket.messages += 1
            await peer.send(message)
    await peer.wait_closed()
    socket.close_code = peer.close_code


def listen(control: int) -> Serve:
    return Serve(echo, "127.0.0.1", 0, process_request=functools.partial(route, control),
                 close_timeout=1)
