// Usage: echo.js PORT. Echoes, closes on "close", and prints each socket's path and close code.
const { WebSocketServer } = require("ws");

new WebSocketServer({ host: "127.0.0.1", port: process.argv[2], perMessageDeflate: true })
    .on("connection", (socket, request) => {
        socket.on("message", (data, binary) => {
            if (!binary && data.toString() === "close")
                socket.close(4001, "bye");
            else
                socket.send(data, { binary });
        });
        socket.on("close", code => console.log(request.url, code));
    });
