"""Several replicas on one machine: processes that are forked from this one and share its socket."""

import asyncio
import contextlib
import multiprocessing
import os
import signal
import socket
from multiprocessing.process import BaseProcess
from pathlib import Path

import structlog
import uvloop

from adapter import server
from adapter.app import prepare_config
from adapter.config.settings import Config
from adapter.listener import address_of
from adapter.model.errors import ConfigError
from adapter.reload import reread
from adapter.store.dbms.base import dbms_for
from adapter.store.errors import StoreError
from adapter.telemetry import logs

log = structlog.get_logger()
RESTART_SECONDS = 1
PARENTS_WORD_SECONDS = 1
_CANNOT_START = 3
_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGCHLD, signal.SIGALRM}
# A terminal and systemd signal every process at once, so a worker cannot take a second SIGTERM for "now".
_STOP_NOW = signal.SIGQUIT


class Workers:
    """The parent serves nothing, and its only thread is the log's, so it is always safe to fork."""

    def __init__(self, count: int, config: Config, config_path: Path, listener: socket.socket) -> None:
        self._count = count
        self._config = config
        self._config_path = config_path
        self._listener = listener
        self._running: dict[int, BaseProcess] = {}
        self._replaced: set[int] = set()
        self._stopping = False
        self._status = 0
        # Nothing is written to this pipe: its end tells the workers that the parent is stopping, or gone.
        self._lifeline, self._parents_end = os.pipe()

    def run(self) -> int:
        """Returns the exit status, once every worker has stopped."""
        self._check()
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        self._start_missing()
        while self._running or not self._stopping:
            match signal.sigwait(_SIGNALS):
                case signal.SIGCHLD:
                    self._note_ended()
                case signal.SIGALRM:
                    self._start_missing()
                case signal.SIGHUP:
                    self._reload()
                case _:
                    self._stop()
        return self._status

    def _stop(self) -> None:
        if not self._stopping:
            self._listener.close()
            os.close(self._parents_end)
        self._pass_on(_STOP_NOW if self._stopping else signal.SIGTERM)
        self._stopping = True

    def _check(self) -> None:
        """What would stop every worker is said once, here."""
        dbms = dbms_for(self._config.store.url)
        if not dbms.shared:
            raise ConfigError(
                "--workers needs PostgreSQL, since one process serves a SQLite file. Leave the flag out, "
                "or move the store with `adapter store copy` and set store.url to postgresql://..."
            )
        prepare_config(self._config)
        dbms.prepare(serving=True)

    def _start_missing(self) -> None:
        for index in range(self._count):
            if index not in self._running and not self._stopping:
                self._running[index] = multiprocessing.get_context("fork").Process(
                    target=self._work, args=(index,)
                )
                self._running[index].start()

    def _note_ended(self) -> None:
        for index, worker in list(self._running.items()):
            if worker.exitcode is None:
                continue
            del self._running[index]
            if self._stopping:
                continue
            if worker.exitcode == _CANNOT_START and index not in self._replaced:
                self._status = 1  # it never worked, so waiting will not help
                self._stop()
            else:
                log.warning("worker_died", worker=index, pid=worker.pid, status=worker.exitcode)
                self._replaced.add(index)
                signal.alarm(RESTART_SECONDS)

    def _reload(self) -> None:
        """A worker that starts later gets the last good config. The workers log a bad one."""
        with contextlib.suppress(ConfigError):
            self._config = prepare_config(reread(self._config_path, self._config)).config
        self._pass_on(signal.SIGHUP)

    def _pass_on(self, number: signal.Signals) -> None:
        for worker in self._running.values():
            if worker.pid and worker.exitcode is None:
                os.kill(worker.pid, number)

    def _work(self, index: int) -> None:
        os.close(self._parents_end)
        # Until it serves, a worker has nothing to drain. A reload waits for its handler.
        for number in (signal.SIGINT, _STOP_NOW):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGHUP})

        def ready(running: server.Server) -> None:
            server.take_over_process(running, self._config_path)
            self._take_orders(running)
            url = address_of(self._listener)
            log.info("listening", url=url, agents=list(self._config.agents), worker=index, pid=os.getpid())

        try:
            uvloop.run(server.serve(self._config, self._listener, ready, worker=index))
        except (ConfigError, StoreError) as error:
            log.error("worker_cannot_start", worker=index, detail=str(error))
            raise SystemExit(_CANNOT_START) from None
        finally:
            logs.writer.flush()  # a forked process runs no exit handlers

    def _take_orders(self, running: server.Server) -> None:
        loop = asyncio.get_running_loop()

        def drain(*, is_alone: bool = False) -> None:
            loop.remove_reader(self._lifeline)
            if not running.should_exit:
                running.is_port_closing = not is_alone
                running.stop()

        def drain_unless_all_do() -> None:
            """Only the parent knows whether a signal is for all, or for this worker, which it replaces."""
            loop.call_later(PARENTS_WORD_SECONDS, lambda: drain(is_alone=True))

        def stop_now() -> None:
            drain()
            running.stop()

        loop.add_reader(self._lifeline, drain)
        loop.add_signal_handler(signal.SIGTERM, drain_unless_all_do)
        loop.add_signal_handler(signal.SIGINT, drain_unless_all_do)
        loop.add_signal_handler(_STOP_NOW, stop_now)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGHUP})
