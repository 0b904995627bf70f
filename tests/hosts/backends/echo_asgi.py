"""Usage: echo_asgi.py PORT. Hypercorn with an application that echoes WebSockets."""
import asyncio
import sys

from hypercorn.asyncio import serve
from hypercorn.config import Config


async def application(scope, receive, send):
    while True:
        event = await receive()
        if event["type"] == "websocket.connect":
            route = scope["path"].rsplit("/", 1)[1]
            if route != "refuse":
                await send({"type": "websocket.accept"})
            if route in ("refuse", "close"):
                return await send({"type": "websocket.close", "code": 4001})
            if route == "deaf":
                await asyncio.Event().wait()
        elif event["type"] == "websocket.receive":
            await send({**event, "type": "websocket.send"})
        elif scope["type"] == "lifespan":
            await send({"type": f"{event['type']}.complete"})
        else:
            return


asyncio.run(serve(application, Config.from_mapping(bind=f"127.0.0.1:{sys.argv[1]}")))
