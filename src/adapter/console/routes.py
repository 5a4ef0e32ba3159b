"""The console's routes, and what every one of them checks and sends."""

import functools

from adapter.api.call import Call
from adapter.api.edge import Endpoint
from adapter.api.router import Methods, Route
from adapter.api.services import Services
from adapter.console import access, assets, finder, overview, playground, sign_in, thread
from adapter.console.guesses import Guesses
from adapter.console.reader import LongReads
from adapter.model.errors import ApiError

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
HEADERS = {
    "content-security-policy": POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


def all_routes(services: Services) -> list[Route]:
    reader, reads = LongReads(services.db), access.RecentReads()
    for_anyone: dict[str, Methods] = {
        "": {"GET": assets.page},
        "/static/{folder}/{name}": {"GET": assets.file},
        "/api/session": {
            "POST": functools.partial(sign_in.begin, Guesses()),
            "GET": sign_in.describe,
            "DELETE": sign_in.end,
        },
    }
    for_operators: dict[str, Methods] = {
        "/api/playground": {"POST": playground.run, "GET": playground.resume},
        "/api/overview": {"GET": functools.partial(overview.show, reader)},
        "/api/threads": {"GET": functools.partial(finder.find, reader)},
        "/api/threads/{id}": {"GET": thread.show, "DELETE": thread.delete},
        "/api/files/{id}": {"GET": thread.download_file},
        "/api/turns/{id}": {"GET": thread.show_turn, "DELETE": thread.delete_turn},
        "/api/turns/{id}/cancel": {"POST": thread.cancel_turn},
    }
    return [
        Route(
            f"/console{path}",
            {
                method: _guarded(endpoint, path in for_operators, reads)
                for method, endpoint in methods.items()
            },
            needs_key=False,
        )
        for path, methods in (for_anyone | for_operators).items()
    ]


def _guarded(endpoint: Endpoint, needs_sign_in: bool, reads: access.RecentReads) -> Endpoint:
    async def guarded(call: Call) -> None:
        call.reply_headers |= HEADERS
        call.scope[access.RECENT_READS] = reads
        if not access.admin_keys(call):
            message = "The console is off. To use it, give one of the config's keys `admin = true`."
            raise ApiError(404, "unknown_route", message)
        if needs_sign_in:
            await access.operator(call)
        await endpoint(call)

    return guarded
