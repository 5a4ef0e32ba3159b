"""Every route, and the one place where an exception becomes an error reply."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
import structlog
from litestar import HttpMethod, Request, Response
from litestar.exceptions import HTTPException, MethodNotAllowedException, NotFoundException
from litestar.handlers import HTTPRouteHandler
from litestar.types import ASGIApp, Receive, Scope, Send
from litestar.utils import normalize_path

from adapter.api.call import Call, Disconnected
from adapter.api.openapi import Group, document
from adapter.api.routes import create, files, health, lists, models, responses, threads
from adapter.api.services import Services
from adapter.api.unserved import unserved
from adapter.model.errors import ApiError, without_frames
from adapter.model.ids import new_id
from adapter.store.errors import StoreError
from adapter.wire.bases import AGENT, PLAIN, STATEFUL, Base
from adapter.wire.errors import error_object
from adapter.wire.shapes import ErrorReply

log = structlog.get_logger()
Methods = dict[str, Callable[[Call], Awaitable[None]]]

FILES_PREFIX = "/api/openai/v1"
FILE_ROUTES: dict[str, Methods] = {
    "/files": {"POST": files.upload, "GET": files.list_files},
    "/files/{file_id}": {"GET": files.retrieve, "DELETE": files.delete},
    "/files/{file_id}/content": {"GET": files.content},
    "/containers/{container_id}/files/{file_id}/content": {"GET": files.content_in_container},
}
BASE_ROUTES: dict[str, Methods] = {
    "/responses": {"POST": create.create_response},
    "/responses/{response_id}": {"GET": responses.retrieve, "DELETE": responses.delete},
    "/responses/{response_id}/input_items": {"GET": responses.input_items},
    "/responses/{response_id}/cancel": {"POST": responses.cancel},
    "/chat/completions": {"POST": create.create_chat_completion},
    "/models": {"GET": models.list_models},
    "/models/{model}": {"GET": models.retrieve},
    "/usage": {"GET": lists.usage},
    "/search": {"GET": lists.search},
    "/threads": {"GET": threads.list_threads},
    "/threads/{thread_id}": {"GET": threads.retrieve, "POST": threads.update, "DELETE": threads.delete},
    "/threads/{thread_id}/items": {"GET": threads.items},
    **FILE_ROUTES,
}
_SAME_FOR_ALL_USERS = (models.list_models, models.retrieve)
COMPACT_ROUTES: dict[str, Methods] = {"/responses/compact": {"POST": create.compact}}


async def _describe(call: Call) -> None:
    await call.json(_document())


OPEN_ROUTES: dict[str, Methods] = {
    "/healthz": {"GET": health.live, "HEAD": health.live},
    "/readyz": {"GET": health.ready, "HEAD": health.ready},
    "/openapi.json": {"GET": _describe},
}
GROUPS = (
    Group("plain", PLAIN.prefix, BASE_ROUTES | COMPACT_ROUTES, PLAIN),
    Group("agent", AGENT.prefix, BASE_ROUTES | COMPACT_ROUTES, AGENT),
    Group("stateful", STATEFUL.prefix, BASE_ROUTES, STATEFUL),
    Group("files", FILES_PREFIX, FILE_ROUTES, PLAIN),
    Group("server", "", OPEN_ROUTES, PLAIN, needs_key=False),
)


def handlers(services: Services) -> list[HTTPRouteHandler]:
    return [
        route(services, group.prefix + path, methods, group.base, needs_key=group.needs_key)
        for group in GROUPS
        for path, methods in group.routes.items()
    ]


@functools.cache
def _document() -> msgspec.Raw:
    """Built once, since anyone may ask for it."""
    return msgspec.Raw(msgspec.json.encode(document(GROUPS)))


def route(
    services: Services, path: str, methods: Methods, base: Base = PLAIN, *, needs_key: bool = True
) -> HTTPRouteHandler:
    """Litestar finds the route. The rest is plain ASGI, which keeps the path of each delta short."""

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        call = Call(services, base, scope, receive, send)  # type: ignore[arg-type]
        try:
            endpoint = methods.get(call.scope.get("method", ""))
            if endpoint is None:
                # A route such as /responses/input_tokens is taken for a response's id.
                name = call.scope["path_params"].get("response_id")
                raise unserved(f"/responses/{name}") or _not_allowed(methods)
            if needs_key:
                await call.authenticate(needs_user=endpoint not in _SAME_FOR_ALL_USERS)
            await endpoint(call)
        except Disconnected:
            pass
        except asyncio.CancelledError:
            if not services.turns.draining:  # else the server has cut it off, and says so itself
                raise
        except Exception as error:  # the edge of a request
            refusal = refusal_for(error, call.id)
            if not call.started:  # else the server cuts the reply short, which no client takes for success
                await call.refuse(refusal)
        finally:
            call.close()

    async def pick() -> ASGIApp:
        return handle

    # Litestar's own `asgi` routes cannot have path parameters.
    return HTTPRouteHandler(path.replace("}", ":str}"), http_method=list(HttpMethod), methods=methods)(pick)


def error_reply(request: Request[Any, Any, Any], error: Exception) -> Response[Any]:
    """For what Litestar itself raises, such as an unknown route."""
    request_id = new_id()
    if isinstance(error, MethodNotAllowedException):  # one that Litestar does not know, such as QUERY
        handler = request.app.asgi_router.handle_routing(normalize_path(request.scope["path"]), "GET")[1]
        error = _not_allowed(handler.opt["methods"])
    elif isinstance(error, NotFoundException):
        error = unserved(request.scope["path"]) or error
    refusal = refusal_for(error, request_id)
    headers = {"x-request-id": f"req_{request_id}", **refusal.headers}
    return Response(ErrorReply(error_object(refusal)), status_code=refusal.status, headers=headers)


def _not_allowed(methods: Methods) -> ApiError:
    allowed = ", ".join(methods)
    return ApiError(405, "method_not_allowed", f"This route takes {allowed}.", None, {"allow": allowed})


def refusal_for(error: Exception, request_id: str) -> ApiError:
    if isinstance(error, ApiError):
        return without_frames(error)
    if isinstance(error, HTTPException) and error.status_code == 404:
        message = "No such route. The base URLs are /v1, /agent/{agent} and /api/agents/{agent}/v1."
        return ApiError(404, "unknown_route", message)
    if isinstance(error, HTTPException) and error.status_code < 500:
        return ApiError(error.status_code, "invalid_request", error.detail)
    if isinstance(error, StoreError):
        log.warning("store_unavailable", request_id=f"req_{request_id}", detail=str(error))
        message = "The store cannot be used just now. Try again."
        return ApiError(503, "store_unavailable", message, headers={"retry-after": "1"})
    log.error("request_fault", request_id=f"req_{request_id}", exc_info=error)
    return ApiError(
        500, "internal_error", "The adapter failed. Its log has the cause, under this request's id."
    )
