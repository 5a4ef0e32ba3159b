"""Lets pages of the listed origins call the API. The console and the metrics stay closed to them."""

from collections.abc import Awaitable, Callable
from typing import Any

from adapter.api.call import Receive, Scope, Send, read_headers
from adapter.api.services import Services

App = Callable[[Any, Any, Any], Awaitable[None]]

API_PATHS = ("/v1/", "/agent/", "/api/")
PREFLIGHT_SECONDS = 600
EXPOSED = ", ".join(
    [
        *("x-request-id", "x-response-id", "x-thread-id", "x-adapter-ignored", "x-should-retry"),
        *("retry-after", "www-authenticate", "content-disposition"),
        *(
            f"x-ratelimit-{figure}-{unit}"
            for unit in ("requests", "tokens", "bytes")
            for figure in ("limit", "remaining", "reset")
        ),
    ]
)


def with_cors(app: App, services: Services) -> App:
    """Wraps the app in CORS. Litestar's own is fixed at the start, and covers every route."""

    def dispatch(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        origins = services.loaded.config.server.cors_origins
        if origins and scope["type"] == "http" and scope["path"].startswith(API_PATHS):
            return _answer(app, services, scope, receive, send)
        return app(scope, receive, send)

    return dispatch


async def _answer(app: App, services: Services, scope: Scope, receive: Receive, send: Send) -> None:
    asked, added = read_headers(scope), {"vary": "origin"}
    if asked.get("origin") in services.loaded.config.server.cors_origins:
        added["access-control-allow-origin"] = asked["origin"]
        if scope["method"] == "OPTIONS" and "access-control-request-method" in asked:
            added |= {
                "access-control-allow-methods": "GET, POST, DELETE",
                "access-control-allow-headers": asked.get("access-control-request-headers", ""),
                "access-control-max-age": str(PREFLIGHT_SECONDS),
            }
            await send({"type": "http.response.start", "status": 204, "headers": _encoded(added)})
            await send({"type": "http.response.body", "body": b""})
            services.count_reply(204)
            return
        added["access-control-expose-headers"] = EXPOSED

    def send_with_headers(message: dict[str, Any]) -> Awaitable[None]:
        if message["type"] == "http.response.start":
            message = {**message, "headers": [*message["headers"], *_encoded(added)]}
        return send(message)

    await app(scope, receive, send_with_headers)


def _encoded(headers: dict[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
