"""The console's routes, and what every one of them checks and sends."""

import functools
from typing import NamedTuple

from adapter.api.call import Call
from adapter.api.edge import Endpoint
from adapter.api.router import Route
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


class ForAnyone(NamedTuple):
    """Marks an endpoint that needs no sign-in, or that looks for one itself."""

    endpoint: Endpoint


class ForViewers(NamedTuple):
    """Marks an endpoint that changes nothing. It must itself leave out what the operator may not see."""

    endpoint: Endpoint


Entry = ForAnyone | ForViewers | Endpoint
"""An endpoint with no mark is for admins alone."""


def all_routes(services: Services) -> list[Route]:
    reader, reads = LongReads(services.db), access.RecentReads()
    table: dict[str, dict[str, Entry]] = {
        "": {"GET": ForAnyone(assets.page)},
        "/static/{folder}/{name}": {"GET": ForAnyone(assets.file)},
        "/api/session": {
            "POST": ForAnyone(functools.partial(sign_in.begin, Guesses())),
            "GET": ForViewers(sign_in.describe),
            "DELETE": ForAnyone(sign_in.end),
        },
        "/api/playground": {"POST": playground.run, "GET": playground.resume},
        "/api/overview": {"GET": ForViewers(functools.partial(overview.show, reader))},
        "/api/report": {"GET": ForViewers(functools.partial(overview.download_report, reader))},
        "/api/threads": {"GET": ForViewers(functools.partial(finder.find, reader))},
        "/api/threads/{id}": {"GET": ForViewers(thread.show), "DELETE": thread.delete},
        "/api/files/{id}": {"GET": ForViewers(thread.download_file)},
        "/api/turns/{id}": {"GET": ForViewers(thread.show_turn), "DELETE": thread.delete_turn},
        "/api/turns/{id}/cancel": {"POST": thread.cancel_turn},
    }
    return [
        Route(
            f"/console{path}",
            {method: _guarded(entry, reads) for method, entry in methods.items()},
            needs_key=False,
        )
        for path, methods in table.items()
    ]


def _guarded(entry: Entry, reads: access.RecentReads) -> Endpoint:
    endpoint = entry.endpoint if isinstance(entry, ForAnyone | ForViewers) else entry

    async def guarded(call: Call) -> None:
        call.reply_headers |= HEADERS
        call.scope[access.RECENT_READS] = reads
        if not access.console_keys(call):
            message = "The console is off. To use it, give one of the config's keys `admin = true`."
            raise ApiError(404, "unknown_route", message)
        if isinstance(entry, ForViewers):
            await access.operator(call)
        elif not isinstance(entry, ForAnyone):
            await access.admin(call)
        await endpoint(call)

    return guarded
