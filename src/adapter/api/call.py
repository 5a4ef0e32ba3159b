"""One HTTP request and its reply, on plain ASGI."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from typing import Any

from adapter.api import encodings
from adapter.api.auth.keyring import Grant
from adapter.api.auth.refusals import KeyRefused
from adapter.api.auth.source import Source
from adapter.api.connection import CONNECTION, Connection
from adapter.api.query import Query
from adapter.api.services import Services
from adapter.model.errors import ApiError
from adapter.model.ids import new_id
from adapter.model.memory import REQUEST_BYTES, Reservation
from adapter.model.pieces import json_pieces
from adapter.model.request import Caller
from adapter.model.trace import Trace
from adapter.store.database import reading_for
from adapter.wire.bases import Base
from adapter.wire.errors import error_object
from adapter.wire.reading.body import typed
from adapter.wire.shapes import ErrorReply

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]

USER_CHARACTERS = 256
# `limits.body_seconds` is the time for this much of a body, so a steady upload can take any time.
PACE_BYTES = 16 * 1024
# The scope's key for the grant of a request that is made inside the process, as the playground's are.
AS_GRANT = "adapter.grant"
# Probes, scrapes and the console ask by the clock, and would dilute the API's failure rate.
_NOT_COUNTED = ("healthz", "readyz", "metrics", "console")


class Disconnected(Exception):
    """The client has left."""


class Call:
    grant: Grant
    socket: str | None = None
    """The id of the WebSocket that it came on."""
    trace: Trace | None = None
    status = 200
    started = ended = _is_counted = False
    """Of its reply."""
    credit = 0
    """What it may take in memory beyond its reservation, since its first try is counted for as much."""
    _reservation: Reservation | None = None
    _body_bytes = _window_bytes = 0
    _undecoded = ""  # the encoding of a body that is being read as plain

    def __init__(self, services: Services, base: Base, scope: Scope, receive: Receive, send: Send) -> None:
        self.services = services
        self.base = base
        self.scope = scope
        self.receive = receive
        self.send = send
        self.connection: Connection | None = scope.get(CONNECTION)
        self.id = new_id()
        self.reply_headers = {"x-request-id": f"req_{self.id}"}
        self.headers = read_headers(scope)

    @property
    def left(self) -> asyncio.Future[None]:
        """A future that is done once the client has gone. Ask only when the body has been read."""
        return self.connection.until_lost() if self.connection else asyncio.Future()

    def check_client(self) -> None:
        if self.left.done():
            raise Disconnected

    @property
    def key(self) -> str:
        """The name of its key, once that is known."""
        return self.grant.key if hasattr(self, "grant") else ""

    @property
    def reservation(self) -> Reservation:
        """Counts what this request keeps in memory, until `close`. The console's have no key."""
        if self._reservation is None:
            self._reservation = self.services.memory.reservation(self.key, self.id).keep()
        return self._reservation

    def reserve(self, size: int | None = None) -> None:
        """Says how much of its body or reply it keeps from now on, or raises `NoMemory`."""
        self._body_bytes = self._body_bytes if size is None else size
        size = REQUEST_BYTES + self._body_bytes + self._window_bytes - self.credit
        self.reservation.set("request", max(size, 0))

    def close(self) -> None:
        if self._reservation:
            self._reservation.release()

    def count(self, status: int, code: str = "") -> None:
        """Counts its reply in the metrics. Only the first call does, as that knows most about it."""
        if self.services.metrics and not self._is_counted:
            self._is_counted = True
            if self.scope["path"].lstrip("/").partition("/")[0] not in _NOT_COUNTED:
                self.services.count_reply(status, code, self.key)

    def count_unfinished(self) -> None:
        """Counts a request whose connection has ended before its reply. 499 is nginx's status for that."""
        if self.connection and (refusal := self.connection.refusal):
            self.count(refusal.status, refusal.code)
        else:
            self.count(499, "client_left")

    def declared_size(self) -> int:
        """The size that the body is said to have, or 0. One that is too large is refused unread."""
        size = int(self.headers.get("content-length", 0))
        if size > (limit := self.services.loaded.config.limits.body_bytes):
            raise _too_large(limit)
        return size

    @property
    def query(self) -> Query:
        return Query(self.scope["query_string"])

    def path_param(self, name: str) -> str:
        value: str = self.scope["path_params"][name]
        return value

    @property
    def source(self) -> Source:
        peer, _ = self.scope.get("client") or ("", 0)
        return Source.of(peer, self.headers.get("x-forwarded-for", ""))

    async def authenticate(self, *, needs_user: bool = True, scrapes: bool = False) -> None:
        keyring = self.services.loaded.keyring
        if assumed := self.scope.get(AS_GRANT):
            assumed.check()
            self.grant = assumed
        else:
            try:
                self.grant = await keyring.grant(self.headers, needs_user=needs_user, scrapes=scrapes)
            except KeyRefused as refusal:
                keyring.log.refused(self, refusal)
                raise
            keyring.log.used(self, self.grant.key, self.grant.secret_id)
        reading_for.set(self.reservation)
        if self.base.agent_in_path and self.path_param("agent") not in self.grant.agents:
            message = "No such agent, or this key may not use it. GET /v1/models lists the key's agents."
            raise ApiError(404, "agent_not_found", message)

    @property
    def agents(self) -> frozenset[str]:
        return frozenset([self.path_param("agent")]) if self.base.agent_in_path else self.grant.agents

    def caller(self, user: Any = None, agent: str | None = None, safety_identifier: Any = None) -> Caller:
        """Says who calls. `user` and `safety_identifier` are the body's, and `agent` narrows it to one."""
        grant = self.grant
        agents = frozenset([agent]) if agent else self.agents
        return Caller(
            grant.key,
            self._end_user(user),
            agents,
            grant.locked_vars,
            grant.claims,
            grant.chat_header,
            self.socket,
            _checked_name(typed(safety_identifier, str, "safety_identifier") or None, "safety_identifier"),
            grant.user is not None,
            grant.secret_id,
        )

    def _end_user(self, in_body: Any) -> str | None:
        user = typed(in_body, str, "user")
        in_query = self.query.text("user") if self.scope["query_string"] else None
        if self.grant.user is not None:
            user = self.grant.user
        elif user and in_query and user != in_query:
            raise ApiError(
                400, "invalid_user", "`user` differs between the body and the query. Send one.", "user"
            )
        run_id = self.headers.get("x-workflow-run-id")
        return _checked_name(user or in_query or (f"wf:{run_id}" if run_id else None), "user")

    def chunks(self) -> AsyncIterator[bytes]:
        """The body, decoded."""
        encoding = self.headers.get("content-encoding", "").lower()
        return self._sent_chunks() if encoding in ("", "identity") else self._decoded_chunks(encoding)

    async def _decoded_chunks(self, encoding: str) -> AsyncIterator[bytes]:
        limit, size, decoder = self.services.loaded.config.limits.body_bytes, 0, None
        async for chunk in self._sent_chunks():
            if not (decoder or self._undecoded) and encodings.Decoder.reads(encoding, chunk):
                decoder = encodings.Decoder(encoding)
            if not decoder:
                self._undecoded = encoding
                yield chunk
                continue
            for piece in decoder.feed(chunk):
                if (size := size + len(piece)) > limit:
                    raise _too_large(limit)
                self._window_bytes = min(size, 1 << encodings.WINDOW_LOG)
                self.reserve()
                if piece:
                    yield piece
                await asyncio.sleep(0)
        if decoder:
            decoder.finish()
            self._window_bytes = 0

    async def _sent_chunks(self) -> AsyncIterator[bytes]:
        limits = self.services.loaded.config.limits
        limit, size, more = limits.body_bytes, 0, True
        paced, waited = 0, 0.0
        self.declared_size()
        while more:
            began = time.monotonic()
            try:
                async with asyncio.timeout(limits.body_seconds - waited):
                    message = await self.receive()
            except TimeoutError:
                raise too_slow(limits.body_seconds) from None
            waited += time.monotonic() - began
            if message["type"] != "http.request":
                raise Disconnected
            chunk, more = message.get("body", b""), message.get("more_body", False)
            size += len(chunk)
            if size > limit:
                raise _too_large(limit)
            if size - paced >= PACE_BYTES:
                paced, waited = size, 0.0
            if chunk:
                yield chunk

    async def body(self) -> bytearray:
        """The whole body. Its room is taken before it is read, or as it comes if its size is not declared."""
        body, room = bytearray(), self.declared_size()
        self.reserve(room)
        if (
            self.connection
            and self.connection.has_whole_body(room)
            and "content-encoding" not in self.headers
        ):
            return bytearray((await self.receive()).get("body", b""))  # it needs no timer
        async for chunk in self.chunks():
            if len(body) + len(chunk) > room:
                self.reserve(room := len(body) + len(chunk))
            body += chunk
        return body

    async def start(self, content_type: str, status: int = 200, length: int | None = None) -> None:
        headers = [(name.encode(), value.encode()) for name, value in self.reply_headers.items()]
        headers.append((b"content-type", content_type.encode()))
        if length is not None:
            headers.append((b"content-length", b"%d" % length))
        self.started, self.status = True, status
        await self.send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, body: bytes, *, more: bool = False) -> None:
        await self.send({"type": "http.response.body", "body": body, "more_body": more})
        self.ended = not more

    async def write_pieces(self, pieces: Iterable[bytes], *, more: bool = False) -> None:
        """Asks for each piece once the client has room for it, and lets other streams run in between."""
        piece = next(rest := iter(pieces))
        for following in rest:
            await self.write(piece, more=True)
            await asyncio.sleep(0)
            if self.left.done():
                raise Disconnected
            piece = following
        await self.write(piece, more=more)

    async def json(self, value: Any, status: int = 200) -> None:
        pieces = json_pieces(value)
        await self.start("application/json", status, len(pieces[0]) if type(pieces) is tuple else None)
        await self.write_pieces(pieces)

    async def refuse(self, error: ApiError) -> None:
        if self._undecoded and error.code in ("invalid_json", "invalid_upload"):
            error = encodings.unsupported(self._undecoded)
        self.count(error.status, error.code)
        self.reply_headers.update(error.headers)
        await self.json(ErrorReply(error_object(error)), error.status)


def read_headers(scope: Scope) -> dict[str, str]:
    """Reads the headers, and joins repeated ones as HTTP says, so that no copy can hide another."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1").strip(" \t")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def _checked_name(name: str | None, param: str) -> str | None:
    if name and (len(name) > USER_CHARACTERS or "\0" in name):
        message = f"`{param}` can have at most {USER_CHARACTERS} characters, and no NUL."
        raise ApiError(400, "invalid_user", message, param)
    return name


def too_slow(seconds: float) -> ApiError:
    message = f"The body stalled: less than {PACE_BYTES} bytes of it came in {seconds:g} s. Send it again."
    return ApiError(408, "request_timeout", message, headers={"connection": "close"})


def _too_large(limit: int) -> ApiError:
    message = f"The body can be at most {limit} bytes. Upload files first, and send their ids."
    return ApiError(413, "request_too_large", message)
