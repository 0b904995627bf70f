// Usage: socket_io.js PORT. Echoes, and prints each socket's transport and why it ended.
const server = require("http").createServer();

require("socket.io")(server, { path: "/ws/socket.io", pingInterval: 200 })
    .on("connection", socket => {
        socket.on("echo", (data, reply) => reply(data));
        socket.on("disconnect", reason => console.log(socket.conn.transport.name, reason));
    });
server.listen(process.argv[2], "127.0.0.1");
