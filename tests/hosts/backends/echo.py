"""Usage: echo.py PORT. Echoes, closes on "close", and prints each socket's path and close code."""
import asyncio
import contextlib
import sys

import websockets


async def echo(socket):
    with contextlib.suppress(websockets.ConnectionClosed):
        async for message in socket:
            await (socket.close(4001, "bye") if message == "close" else socket.send(message))
    await socket.wait_closed()
    # Since version 14, the path is the request's.
    print(getattr(socket, "request", socket).path, socket.close_code, flush=True)


def first(_, subprotocols):
    """Without this, newer versions refuse a client that offers none."""
    return subprotocols[0] if subprotocols else None


async def main():
    async with websockets.serve(echo, "127.0.0.1", int(sys.argv[1]), max_size=None,
                                subprotocols=["chat"], select_subprotocol=first):
        await asyncio.Future()


asyncio.run(main())
