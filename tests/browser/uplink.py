"""A TCP forwarder that makes a client's bytes cross the server's, as on a long round trip."""
import contextlib
import socket
import threading
import time

# Long enough for what the server says in several writes, such as a GOAWAY and then a Close.
CROSSING = 0.1


class Connection:
    def __init__(self, client, server):
        self.client, self.server = client, server
        self.held, self.holding, self.lock = b"", False, threading.Lock()

    def run(self):
        with self.client, self.server:
            down = threading.Thread(target=self._down, daemon=True)
            down.start()
            self._up()
            down.join()

    def _up(self):
        with contextlib.suppress(OSError):
            while data := self.client.recv(1 << 16):
                with self.lock:
                    if self.holding:
                        self.held += data
                    else:
                        self.server.sendall(data)
        self._release()
        with contextlib.suppress(OSError):
            self.server.shutdown(socket.SHUT_WR)

    def _down(self):
        with contextlib.suppress(OSError):
            while data := self.server.recv(1 << 16):
                self._release()
                self.client.sendall(data)
        self._release()
        with contextlib.suppress(OSError):
            self.client.shutdown(socket.SHUT_WR)

    def _release(self):
        if self.holding:
            time.sleep(CROSSING)
            with self.lock, contextlib.suppress(OSError):
                held, self.held, self.holding = self.held, b"", False
                self.server.sendall(held)


class Uplink:
    """Listens on `port`, and forwards each connection to `target` on loopback."""

    def __init__(self, target):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.target, self.connections = self.listener.getsockname()[1], target, []
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def hold(self):
        """On each open connection, keeps the client's bytes until the server has next spoken."""
        for connection in self.connections:
            connection.holding = True

    def held(self):
        return sum(len(connection.held) for connection in self.connections)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                ends = client, socket.create_connection(("127.0.0.1", self.target))
                for end in ends:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.connections.append(Connection(*ends))
                threading.Thread(target=self.connections[-1].run, daemon=True).start()
