"""The network between the adapter and PostgreSQL: it can be slow, go silent, or fail at a chosen commit."""

import contextlib
import queue
import socket
import socketserver
import threading
import time

SYNC = b"S\0\0\0\4"  # the message that ends a statement or a pipeline


class Cable(socketserver.ThreadingTCPServer):
    """A relay on loopback. Each answer is held for `latency` seconds, so a pipeline pays that only once.

    `round_trips` counts the times that a client spoke first, or after an answer. A pipeline is sure to count
    as one only if the latency outlasts its sending.
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, far_port, latency=0.0, port=0):
        super().__init__(("127.0.0.1", port), _Relay)
        self.far_port = far_port
        self.port = self.server_address[1]
        self.latency = latency
        self.round_trips = 0
        self.marker = self.commit = self.last_words = None
        self.may_arrive = threading.Event()
        self.arrived = threading.Event()
        self.carrying = threading.Event()
        self.carrying.set()
        self.relays = set()

    def reroute(self, url):
        return url.replace(f":{self.far_port}/", f":{self.port}/")

    @contextlib.contextmanager
    def silent(self):
        """Nothing passes and nothing closes, on new connections too. Then it all arrives, as TCP resends.

        The kernel still acknowledges what is sent, so TCP's own time-outs do not help the client.
        """
        self.carrying.clear()
        try:
            yield
        finally:
            self.carrying.set()

    def forget_connections(self):
        """The open connections carry nothing ever again, and neither end is told. New ones work."""
        for relay in self.relays.copy():
            relay.forgotten = True

    def die_within(self, statement):
        """All connections are forgotten within the next `statement`, once the database has run it."""
        self.last_words = statement

    def lose_answer(self, marker, commit=b"COMMIT"):
        """The next transaction that holds `marker` commits, and the adapter is not told."""
        self.delay_commit(marker, commit)
        self.may_arrive.set()

    def delay_commit(self, marker, commit=b"COMMIT"):
        """The adapter loses its connection first. The commit gets through after `may_arrive.set()`."""
        self.marker, self.commit = marker, commit

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        for relay in self.relays.copy():
            relay.hang_up()


class _Relay(socketserver.BaseRequestHandler):
    """One connection. Threads and not an event loop, whose timers are no finer than a millisecond."""

    def handle(self):
        self.forgotten, self._answered = False, True
        self._answers = queue.SimpleQueue()
        with contextlib.suppress(OSError), socket.socket() as self._database:
            self.server.relays.add(self)
            self._database.connect(("127.0.0.1", self.server.far_port))
            for end in (self.request, self._database):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._take_answers, daemon=True).start()
            delivery = threading.Thread(target=self._deliver_answers, daemon=True)
            delivery.start()
            with contextlib.suppress(OSError):
                self._pass_questions(delivery)
            if self._carries():
                _shut(self._database)
            delivery.join()
        self.server.relays.discard(self)

    def hang_up(self):
        _shut(self.request)
        _shut(self._database)

    def _carries(self):
        self.server.carrying.wait()
        return not self.forgotten

    def _pass_questions(self, delivery):
        cable, marked = self.server, False
        while data := _receive(self.request):
            if self._answered:
                self._answered = False
                cable.round_trips += 1
            if cable.last_words and cable.last_words in data:
                cable.last_words = None
                self._database.sendall(data.removesuffix(SYNC))
                cable.forget_connections()
            if cable.marker and cable.marker in data:
                cable.marker, marked = None, True
            if marked and cable.commit in data:
                _shut(self.request)
                cable.may_arrive.wait()
                self._database.sendall(data)
                delivery.join()
                cable.arrived.set()
                return
            if self._carries():
                self._database.sendall(data)

    def _take_answers(self):
        while data := _receive(self._database):
            self._answers.put((time.monotonic() + self.server.latency, data))
        self._answers.put(None)

    def _deliver_answers(self):
        with contextlib.suppress(OSError):
            for due, data in iter(self._answers.get, None):
                if (early := due - time.monotonic()) > 0:
                    time.sleep(early)
                if self._carries():
                    self._answered = True
                    self.request.sendall(data)
        if self._carries():
            _shut(self.request)


def _receive(end):
    try:
        return end.recv(1 << 16)
    except OSError:
        return b""


def _shut(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
