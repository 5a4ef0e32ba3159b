"""The page and its files, from the installed package."""

import functools
import hashlib
from pathlib import Path

from adapter.api.call import Call
from adapter.model.errors import ApiError

STATIC = Path(__file__).with_name("static")
TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


async def page(call: Call) -> None:
    await _send(call, "index.html")


async def file(call: Call) -> None:
    await _send(call, f"{call.path_param('folder')}/{call.path_param('name')}")


async def _send(call: Call, name: str) -> None:
    if name not in _files():
        raise ApiError(404, "unknown_route", "The console has no such file.")
    body, media_type, tag = _files()[name]
    call.reply_headers |= {"etag": tag, "cache-control": "no-cache"}
    unchanged = tag in call.headers.get("if-none-match", "")
    await call.start(media_type, 304 if unchanged else 200, None if unchanged else len(body))
    await call.write(b"" if unchanged else body)


@functools.cache
def _files() -> dict[str, tuple[bytes, str, str]]:
    """Reads all the files once, so that a request's path is only a key here, never a path on disk."""
    bodies = {path: path.read_bytes() for path in STATIC.rglob("*") if path.suffix in TYPES}
    return {
        path.relative_to(STATIC).as_posix(): (
            body,
            TYPES[path.suffix],
            f'"{hashlib.sha256(body).hexdigest()[:32]}"',
        )
        for path, body in bodies.items()
    }
