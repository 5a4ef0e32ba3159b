"""`adapter serve` in a process that starts quickly, and that can be asked what it holds."""

import asyncio
import contextlib
import gc
import json
import multiprocessing
import os
import resource
import socket
import stat
import sys
import threading
import time
from collections import Counter

from adapter import cli
from tests.faults.record import Census
from tests.support.processes import free_port, listening

# Imports are most of a start, so each process is forked from one that has done them and nothing else.
PRELOADED = (
    "adapter.server",
    "adapter.store.dbms.postgresql",
    "adapter.store.dbms.sqlite",
    "adapter.engines.connectors.a2a.connector",
    "adapter.engines.connectors.langgraph.connector",
    "adapter.engines.connectors.workflow",
)
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__, *PRELOADED])
STATUS_LOST = 255  # what multiprocessing says if two threads ask for an exit status at once
TURN_TYPES = {"Run", "Journal", "Call", "EventStream", "Exchange", "Link", "TurnRequest", "Claim", "Outcome"}


class Replica:
    def __init__(self, config, engine_port=None):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = config.with_name(f"adapter-{self.port}.log")
        self.open_turns = 0
        self._config = config
        self._engine_port = engine_port
        self._process = None

    async def start(self):
        self._pipe, theirs = _FORKS.Pipe()
        arguments = (self._config, self.port, self._engine_port, self.log, theirs)
        self._process = _FORKS.Process(target=_serve, args=arguments, daemon=True)
        await asyncio.to_thread(self._process.start)
        theirs.close()
        deadline = time.monotonic() + 120
        while not listening(self.port):
            assert self._process.is_alive() and time.monotonic() < deadline, self.log.read_text()[-3000:]
            await asyncio.sleep(0.05)

    async def kill(self):
        if self._process:
            self._process.kill()
            await asyncio.to_thread(self._process.join)

    async def stop(self):
        """Returns the exit status."""
        self._process.terminate()
        await asyncio.to_thread(self._process.join, 60)
        return self._process.exitcode

    async def replace(self):
        """Starts a new process while the old one drains. Returns a task that gives the old one's status."""
        ending = asyncio.create_task(_exit_status(self._process, self._pipe))
        self._process.terminate()
        while await asyncio.to_thread(listening, self.port):
            await asyncio.sleep(0.05)
        await self.start()
        return ending

    @contextlib.contextmanager
    def disk_full(self):
        """Each write to a file fails, to the log too."""
        usual = resource.prlimit(self._process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(self._process.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
        try:
            yield
        finally:
            resource.prlimit(self._process.pid, resource.RLIMIT_FSIZE, usual)

    async def census(self):
        self._pipe.send(None)
        return await asyncio.to_thread(self._pipe.recv)

    def log_lines(self, event):
        lines = self.log.read_text(errors="replace").splitlines()
        return [json.loads(line) for line in lines if f'"event":"{event}"' in line]

    def own_faults(self):
        """The lines of its log that show a bug: an error, or anything that is not a log line."""
        for line in self.log.read_text(errors="replace").splitlines():
            if not line.startswith("{") or json.loads(line)["level"] not in ("info", "warning"):
                yield line


async def _exit_status(process, pipe):
    with pipe:  # to close it ends the process
        deadline = time.monotonic() + 60
        while process.is_alive() and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        return process.exitcode


async def run_command(arguments, log, kill_after=None):
    """Runs `adapter` in a process of its own, and returns its exit status."""
    process = _FORKS.Process(target=_command, args=(list(map(str, arguments)), log), daemon=True)
    await asyncio.to_thread(process.start)
    deadline = time.monotonic() + (float("inf") if kill_after is None else kill_after)
    while process.is_alive():
        if time.monotonic() > deadline:
            process.kill()
        await asyncio.sleep(0.02)
    return process.exitcode


def _command(arguments, log):
    _write_to(log, sys.stdout, sys.stderr)
    sys.exit(cli.main(arguments))


def _write_to(log, *streams):
    for stream in streams:
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), stream.fileno())


def _serve(config, port, engine_port, log, pipe):
    _write_to(log, sys.stderr)
    threading.Thread(target=_answer, args=(pipe, port, engine_port), daemon=True).start()
    sys.exit(cli.main(["serve", "--config", str(config), "--port", str(port)]))


def _answer(pipe, port, engine_port):
    try:
        while True:
            pipe.recv()
            pipe.send(_census(port, engine_port))
    except EOFError:
        os._exit(1)  # the run itself was killed


def _census(port, engine_port):
    gc.unfreeze()
    gc.collect()
    blocks, objects = sys.getallocatedblocks(), gc.get_objects()
    tasks = (held for held in objects if type(held) is asyncio.Task and not held.done())
    kinds = (kind for kind in map(type, objects) if kind.__name__ in TURN_TYPES)
    descriptors = [int(name) for name in os.listdir("/proc/self/fd")]
    links = list(filter(None, map(_ports, descriptors)))
    to_store = [(own, other) for own, other in links if own != port and other != engine_port]
    return Census(
        tasks=Counter(task.get_coro().__qualname__ for task in tasks),
        turn_objects=Counter(kind.__name__ for kind in kinds if kind.__module__.startswith("adapter.")),
        threads=threading.active_count(),
        descriptors=len(descriptors) - len(to_store),
        store_connections=len(set(to_store)),  # one can have two descriptors
        peer_connections=len(links) - len(to_store),
        blocks=blocks,
    )


def _ports(descriptor):
    """Its own and the other end's, if it is a TCP connection."""
    with contextlib.suppress(OSError):  # closed meanwhile, or not connected
        if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
            with socket.socket(fileno=os.dup(descriptor)) as held:
                if held.family == socket.AF_INET:
                    return held.getsockname()[1], held.getpeername()[1]
    return None
