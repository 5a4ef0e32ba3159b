"""The tests' cable in a process of its own, where the benchmark's work cannot add to its latency."""

import contextlib
import multiprocessing

from tests.support.cable import Cable
from tests.support.processes import free_port


class RemoteCable:
    def __init__(self, postgres):
        self._ports = postgres.port, free_port()

    def reroute(self, url):
        return url.replace(*(f":{port}/" for port in self._ports))

    def set_latency(self, milliseconds):
        self._ask(milliseconds / 1000)

    def round_trips(self):
        return self._ask(None)

    def __enter__(self):
        spawn = multiprocessing.get_context("spawn")
        self._pipe, theirs = spawn.Pipe()
        self._process = spawn.Process(target=_carry, args=(*self._ports, theirs), daemon=True)
        self._process.start()
        theirs.close()
        self.set_latency(0)
        return self

    def __exit__(self, *_):
        self._pipe.close()
        self._process.join()

    def _ask(self, latency):
        self._pipe.send(latency)
        return self._pipe.recv()


def _carry(far_port, port, pipe):
    with Cable(far_port, port=port) as cable, contextlib.suppress(EOFError):
        while True:
            if (latency := pipe.recv()) is not None:
                cable.latency = latency
            pipe.send(cable.round_trips)
