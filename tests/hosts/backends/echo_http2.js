// Usage: echo_http2.js PORT. Echoes WebSockets that come on cleartext HTTP/2.
const http2 = require("http2");
const WebSocket = require("ws");

http2.createServer({ settings: { enableConnectProtocol: true } })
    .on("stream", (stream, headers) => {
        stream.respond({ ":status": 200 });
        if (headers[":path"].endsWith("/deaf"))
            return stream.on("error", () => {}).pause();

        const socket = new WebSocket(null, undefined, { autoPong: true });
        socket._isServer = true;
        stream.setNoDelay = () => {};
        socket.setSocket(stream, Buffer.alloc(0), { maxPayload: 1 << 24 });
        socket.on("message", (data, binary) => socket.send(data, { binary }));
    })
    .listen(process.argv[2], "127.0.0.1");
