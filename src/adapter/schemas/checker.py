"""One child process that checks schemas, as the server sees it."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading

import msgspec

from adapter.model.pieces import PIECE_SIZE
from adapter.schemas.protocol import LENGTH, MIB, Fault, Order, Verdict

CPU_SECONDS = 2
CPU_SECONDS_PER_MIB = 0.25
MEMORY_BYTES = 256 * MIB
# Decoded, the densest JSON takes about 25 times its size.
MEMORY_PER_BYTE = 32
_INTERPRETERS_OWN = ("PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "LD_LIBRARY_PATH")


class CheckerFailed(Exception):
    """A checker could not start, or ended for a reason that is not its job's."""


class Checker:
    """One child process. It has one socket to the server, and none of the server's files or secrets."""

    def __init__(self) -> None:
        self.is_spent = False
        """Whether it can take no other job."""
        try:
            with contextlib.ExitStack() as ours, contextlib.ExitStack() as theirs:
                self._socket, their_socket = socket.socketpair()
                ours.enter_context(self._socket).setblocking(False)
                theirs.enter_context(their_socket)
                their_lifeline, lifeline = os.pipe()
                ours.enter_context(os.fdopen(lifeline, "wb"))
                theirs.callback(os.close, their_lifeline)
                self._process = _start(their_socket, their_lifeline)
                self._ends = ours.pop_all()
        except OSError as error:
            raise CheckerFailed(f"no checker could be started ({error.strerror})") from None

    async def check(self, schema: bytes, answer: str | None) -> Fault | None:
        """Raises `CheckerFailed`."""
        self.is_spent = True  # until it has had its last word
        size = 0
        try:
            size = await self._send(schema) + await self._send(answer or "")
            await self._send(msgspec.json.encode(_order(size, answer is not None)))
            verdict = await self._last_verdict()
        except ConnectionError:
            verdict = None
        if verdict is None:
            await asyncio.to_thread(self._process.wait)
            return Fault("schema", self._limit_met(_order(size, answer is not None)))
        self.is_spent = verdict.is_spent or not verdict.is_final
        return verdict.fault

    def stop(self) -> None:
        self._process.kill()
        self._ends.close()
        # Giving back much memory takes a while.
        threading.Thread(target=self._process.wait, name="checker-reaper", daemon=True).start()

    async def _send(self, part: str | bytes) -> int:
        """Sends a part in pieces, so that other turns go on meanwhile. Returns its size."""
        loop, size = asyncio.get_running_loop(), 0
        for start in range(0, len(part), PIECE_SIZE):
            if start:
                await asyncio.sleep(0)
            piece = part[start : start + PIECE_SIZE]
            data = piece.encode() if isinstance(piece, str) else piece
            await loop.sock_sendall(self._socket, LENGTH.pack(len(data)) + data)
            size += len(data)
        await loop.sock_sendall(self._socket, LENGTH.pack(0))
        return size

    async def _last_verdict(self) -> Verdict | None:
        loop, unread, verdict = asyncio.get_running_loop(), b"", None
        while not (verdict and verdict.is_final) and (more := await loop.sock_recv(self._socket, PIECE_SIZE)):
            *lines, unread = (unread + more).split(b"\n")
            if lines:
                verdict = msgspec.json.decode(lines[-1], type=Verdict)
        return verdict

    def _limit_met(self, order: Order) -> str:
        match -self._process.returncode:
            case signal.SIGPROF:
                return f"checking it takes more than {order.cpu_seconds:.3g} s of CPU time"
            case signal.SIGABRT:
                return f"checking it takes more than {order.memory_bytes // MIB} MiB of memory"
            case signal.SIGSEGV:
                return "checking it nests too deeply"
        raise CheckerFailed(f"its checker ended with status {self._process.returncode}")


def _order(size: int, has_answer: bool) -> Order:
    seconds = round(CPU_SECONDS + CPU_SECONDS_PER_MIB * size / MIB, 1)
    return Order(has_answer, seconds, MEMORY_BYTES + MEMORY_PER_BYTE * size)


def _start(line: socket.socket, lifeline: int) -> subprocess.Popen[bytes]:
    """Starts the child. Through uvloop it would fork, and so copy the page tables of a large server."""
    environment = {name: os.environ[name] for name in _INTERPRETERS_OWN if name in os.environ}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "adapter.schemas.child", str(lifeline)],
        stdin=line.fileno(),
        stdout=line.fileno(),
        stderr=subprocess.DEVNULL,
        pass_fds=[lifeline],
        env=environment | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        start_new_session=True,
    )
