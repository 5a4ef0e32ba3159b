"""A checker's own program. The kernel ends it at a job's limit of CPU time, or when the server is gone."""

import contextlib
import fcntl
import gc
import mmap
import os
import resource
import select
import signal
import sys

import msgspec

from adapter.schemas.judge import faults
from adapter.schemas.protocol import LENGTH, MIB, Order, Verdict

IDLE_BYTES = 128 * MIB


def main(lifeline: int) -> None:
    _end_with_the_server(lifeline)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold a caller's answer
    gc.disable()  # it would double the time of a large answer, and a checker that grows is replaced
    while True:
        verdict = _do_a_job()
        _reply(msgspec.structs.replace(verdict, is_spent=_has_grown()))


def _end_with_the_server(lifeline: int) -> None:
    """Has this process end when the server's end of a pipe closes. SIGIO comes even deep in the library."""
    for number in (signal.SIGIO, signal.SIGPROF):
        signal.signal(number, signal.SIG_DFL)
    # A service manager signals every process at once, and turns that drain still need their checks.
    signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGTERM, signal.SIGINT, signal.SIGHUP})
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    poll = select.poll()
    poll.register(lifeline)
    if poll.poll(0):
        sys.exit()


def _do_a_job() -> Verdict:
    schema, answer = _read_part(), _read_part()
    order = msgspec.json.decode(_read_part(), type=Order)
    fault = None
    _limit_memory(order.memory_bytes)
    signal.setitimer(signal.ITIMER_PROF, order.cpu_seconds)
    try:
        for fault in faults(schema, answer if order.has_answer else None):
            _reply(Verdict(fault, is_final=False))
    except MemoryError:
        os.abort()  # as the library does
    signal.setitimer(signal.ITIMER_PROF, 0)
    return Verdict(fault)


def _has_grown() -> bool:
    """Whether caches or a scattered heap keep so much that the next caller would have less."""
    _limit_memory(IDLE_BYTES)
    try:
        mmap.mmap(-1, 1).close()
    except OSError:
        return True
    finally:
        _limit_memory(resource.getrlimit(resource.RLIMIT_AS)[1])
    return False


def _limit_memory(size: int) -> None:
    with contextlib.suppress(ValueError):  # the server's own limit is lower, or the system has none
        resource.setrlimit(resource.RLIMIT_AS, (size, resource.getrlimit(resource.RLIMIT_AS)[1]))


def _read_part() -> bytes:
    pieces = []
    while size := LENGTH.unpack(_read(LENGTH.size))[0]:
        pieces.append(_read(size))
    return b"".join(pieces)


def _read(size: int) -> bytes:
    if len(data := sys.stdin.buffer.read(size)) < size:
        sys.exit()
    return data


def _reply(verdict: Verdict) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(verdict) + b"\n")
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(int(sys.argv[1]))
