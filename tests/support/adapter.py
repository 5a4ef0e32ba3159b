"""The adapter on a real socket: on a thread of the test, or as an `adapter serve` process."""

import asyncio
import json
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import openai
import uvloop

from adapter import server
from adapter.api.connection import CONNECTION
from adapter.app import prepare_config, switch_config
from adapter.config.loader import parse
from adapter.engines.registry import settings_of
from adapter.listener import address_of, bind
from tests.support import strict
from tests.support.processes import Process, free_port, wait_until

SECRET = "sk-test-0123456789"
STATEFUL, AGENT, PLAIN = BASES = ("/api/agents/{agent}/v1", "/agent/{agent}", "/v1")
COMMAND = Path(sys.executable).with_name("adapter")


def run_command(*arguments, status=0, command=COMMAND, **options):
    """Runs `adapter` to its end. Returns what it printed, or its complaint if it should fail."""
    done = subprocess.run(
        [command, *map(str, arguments)], capture_output=True, text=True, timeout=100, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


class Clients:
    """Clients for whatever has a `url`."""

    def openai(self, base=PLAIN, *, agent="a", secret=SECRET, **options):
        options = {"max_retries": 0, "timeout": 60, **options}
        return openai.OpenAI(base_url=self.url + base.format(agent=agent), api_key=secret, **options)

    def http(self, base=PLAIN, *, agent="a", secret=SECRET):
        headers = {"authorization": f"Bearer {secret}"} if secret else {}
        base_url = self.url + base.format(agent=agent)
        return httpx.Client(base_url=base_url, headers=headers, timeout=60, trust_env=False, verify=False)


class Adapter(Clients):
    """Runs in this process from a config's tables. When it stops, all that it sent is checked strictly."""

    def __init__(self, tables, folder, transport=None):
        self.tables, self.folder = tables, folder
        self._transport = transport
        self._port = 0
        self._thread = None

    def start(self):
        config = parse(self.tables, self.folder, settings_of)
        listener = bind("127.0.0.1", self._port)
        self._port, self.url = listener.getsockname()[1], address_of(listener)
        self._server = self._error = None
        self._thread = threading.Thread(target=self._run, args=(config, listener), daemon=True)
        self._thread.start()
        wait_until(lambda: self._server or self._error, 60, "the adapter to listen")
        if self._error:
            self._thread = None
            raise self._error
        return self

    @property
    def services(self):
        return self._server.services

    def read(self, query, *arguments):
        """Runs a query on the store, for what no route shows."""
        return asyncio.run_coroutine_threadsafe(self.services.db.read(query, *arguments), self._loop).result(
            20
        )

    def write(self, query, *arguments):
        """Like `read`, for what no route does on demand."""
        return asyncio.run_coroutine_threadsafe(self.services.db.write(query, *arguments), self._loop).result(
            20
        )

    def stop(self):
        """Ends running turns at once."""
        if self._thread:
            for _ in range(2):
                self._loop.call_soon_threadsafe(self._server.stop)
            self._thread.join(60)
            assert not self._thread.is_alive() and self._error is None
            self._thread = None
            self._tap.check()

    def reload(self, **tables):
        """Puts a config with these tables changed in force, as SIGHUP would."""
        self.tables = self.tables | tables
        loaded = prepare_config(
            parse(self.tables, self.folder, settings_of), self.services, self.services.loaded
        )
        self._loop.call_soon_threadsafe(switch_config, self.services, loaded)
        wait_until(lambda: self.services.loaded is loaded, what="the new config")

    def restart(self):
        self.stop()
        return self.start()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def _run(self, config, listener):
        def ready(running):
            self._loop = running.servers[0].get_loop()
            self._tap = running.config.loaded_app = Tap(running.config.loaded_app)
            self._server = running

        try:
            with listener:
                uvloop.run(server.serve(config, listener, ready, self._transport))
        except Exception as error:
            self._error = error


class TappedConnection:
    """Also keeps what a stream writes past ASGI."""

    def __init__(self, connection, sent):
        self._connection, self._sent = connection, sent

    def __getattr__(self, name):
        return getattr(self._connection, name)

    def write_now(self, chunk):
        if is_sent := self._connection.write_now(chunk):
            self._sent.append({"body": chunk, "more_body": True})
        return is_sent


class Tap:
    """Keeps the API's replies, whichever client got them."""

    def __init__(self, app):
        self._app, self._replies = app, []

    async def __call__(self, scope, receive, send):
        if scope["type"] == "websocket":  # `tests.support.websocket` checks what it reads
            await self._app(scope, receive, send)
            return
        sent = []
        if scope["path"].startswith(("/v1", "/agent/", "/api/")) and scope["method"] not in (
            "HEAD",
            "OPTIONS",
        ):
            self._replies.append(sent)

        async def keep(message):
            sent.append(message)
            await send(message)

        await self._app(scope | {CONNECTION: TappedConnection(scope[CONNECTION], sent)}, receive, keep)

    def check(self):
        for start, *parts in filter(None, self._replies):
            headers, body = dict(start["headers"]), b"".join(part.get("body", b"") for part in parts)
            assert headers[b"x-request-id"].startswith(b"req_")
            if b"content-disposition" in headers:
                continue
            whole = bool(parts) and not parts[-1].get("more_body")
            if not headers[b"content-type"].startswith(b"text/event-stream"):
                if whole:  # a long reply stops where its client left
                    strict.check_body(json.loads(body))
                continue
            if not whole:
                body = b"".join(body.rpartition(b"\n\n")[:2])
            events = strict.read_events(body, whole=whole)
            strict.check_events(events)
            if whole and events and events[0].get("sequence_number") == 0:
                strict.check_stream(events)


class AdapterProcess(Process, Clients):
    """`adapter serve` with a config's text, which is written into `folder`."""

    def __init__(self, config_text, folder, *arguments, env=None, program=COMMAND):
        port = free_port()
        self.config = folder / f"adapter-{port}.toml"
        self.config.write_text(config_text)
        command = [program, "serve", "--config", self.config, "--port", port, *arguments]
        super().__init__(command, port, folder / f"adapter-{port}.log", env=env)

    def log_lines(self, event):
        lines = (json.loads(line) for line in self.output().split("\n")[:-1] if line.startswith("{"))
        return [line for line in lines if line["event"] == event]
