"""Who may open a socket, and where. A refusal is an ordinary HTTP error."""

import contextlib
from collections.abc import Awaitable
from typing import Any

from adapter.api.call import ON_SOCKET, Call, Disconnected, Receive, Scope, Send
from adapter.api.cors import App
from adapter.api.router import refusal_for
from adapter.api.services import Services
from adapter.api.websocket.session import SocketSession
from adapter.model.errors import ApiError
from adapter.model.room import REQUEST_BYTES
from adapter.turns.service import shutting_down
from adapter.wire.bases import AGENT, PLAIN, STATEFUL, Base


def with_sockets(app: App, services: Services) -> App:
    def dispatch(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] == "websocket":
            return _open(services, scope, receive, send)
        return app(scope, receive, send)

    return dispatch


async def _open(services: Services, scope: Scope, receive: Receive, send: Send) -> None:
    def deny(message: dict[str, Any]) -> Awaitable[None]:
        return send({**message, "type": f"websocket.{message['type']}"})

    base, scope["path_params"] = _base_of(scope["path"])
    call = Call(services, base or PLAIN, scope, receive, deny)
    scope[ON_SOCKET] = call.id
    with contextlib.closing(call), contextlib.suppress(Disconnected):
        try:
            await _admit(call, base)
        except Exception as error:  # the edge of a request
            await call.refuse(refusal_for(error, call.id))
            return
        headers = [(name.encode(), value.encode()) for name, value in call.reply_headers.items()]
        await send({"type": "websocket.accept", "headers": headers, "hold": call.hold})
        await SocketSession(call, send).run()


def _base_of(path: str) -> tuple[Base | None, dict[str, str]]:
    """The base whose `/responses` the path is, and the path's parameters."""
    segments = path.strip("/").split("/")
    for base in (PLAIN, AGENT, STATEFUL):
        wanted = f"{base.prefix}/responses".strip("/").split("/")
        pairs = dict(zip(wanted, segments, strict=False))
        if len(wanted) == len(segments) and all(name in (given, "{agent}") for name, given in pairs.items()):
            return base, {"agent": pairs["{agent}"]} if base.agent_in_path else {}
    return None, {}


async def _admit(call: Call, base: Base | None) -> None:
    if base is None:
        raise ApiError(404, "unknown_route", "A WebSocket opens only at /responses, under a base URL.")
    _check_origin(call)
    await call.authenticate()
    if call.services.turns.draining:
        raise shutting_down()
    call.hold.set("request", REQUEST_BYTES)


def _check_origin(call: Call) -> None:
    """CORS does not cover sockets, and a proxy in front may turn a page's cookie into a key."""
    origin = call.headers.get("origin")
    if origin is None or origin in call.services.loaded.config.server.cors_origins:
        return
    if origin.partition("://")[2] != call.headers.get("host"):  # some libraries name the server itself
        message = "Pages of this origin may not open a socket. Add it to `server.cors_origins`."
        raise ApiError(403, "origin_not_allowed", message, "origin")
