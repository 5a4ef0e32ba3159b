"""A relay between the adapter and PostgreSQL that can fail at a chosen commit."""

import contextlib
import socket
import socketserver
import threading


class Cable(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, postgres):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.postgres_port = postgres.port
        self.marker = None
        self.may_arrive = threading.Event()
        self.arrived = threading.Event()

    def reroute(self, url):
        return url.replace(f":{self.postgres_port}/", f":{self.server_address[1]}/")

    def lose_answer(self, marker):
        """The next transaction that holds these bytes commits, and the adapter is not told."""
        self.marker = marker
        self.may_arrive.set()

    def delay_commit(self, marker):
        """The adapter loses its connection first. The commit gets through after `may_arrive.set()`."""
        self.marker = marker

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        cable, marked = self.server, False
        with socket.create_connection(("127.0.0.1", cable.postgres_port)) as database:
            answers = threading.Thread(target=_pump, args=(database, self.request), daemon=True)
            answers.start()
            while data := self.request.recv(1 << 16):
                if cable.marker and cable.marker in data:
                    cable.marker, marked = None, True
                if marked and b"COMMIT" in data:
                    self.request.shutdown(socket.SHUT_RDWR)
                    cable.may_arrive.wait()
                    database.sendall(data)
                    answers.join()
                    cable.arrived.set()
                    return
                database.sendall(data)
            database.shutdown(socket.SHUT_RDWR)


def _pump(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
