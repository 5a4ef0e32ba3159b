"""Signing in with an admin key. The browser keeps a random token, never the key."""

import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass

import structlog

from adapter.api.call import Call
from adapter.config import keys
from adapter.model.errors import ApiError
from adapter.store.console import sign_ins
from adapter.wire.reading.body import decode_object, required

log = structlog.get_logger()
COOKIE = "adapter_console"
CSRF_HEADER = "x-csrf-token"
SIGN_IN_SECONDS = 12 * 3600
SIGN_IN_BYTES = 16 * 1024
_TOKEN = re.compile(rf"(?:^|[;,]) *{COOKIE}=([0-9a-f]{{64}})")


@dataclass(frozen=True, slots=True)
class Operator:
    key: str
    digest: str
    csrf_token: str


def admin_keys(call: Call) -> list[keys.KeySettings]:
    return [key for key in call.services.loaded.config.keys if key.admin]


async def operator(call: Call) -> Operator:
    """Whoever the cookie belongs to. A request that changes anything must also prove where it came from."""
    cookie = _TOKEN.search(call.headers.get("cookie", ""))
    by_digest = {it.digest: it for it, _ in _candidates(call, cookie[1])} if cookie else {}
    digest = await call.services.db.peek(sign_ins.valid, by_digest, time.time()) if by_digest else None
    if digest is None:
        raise ApiError(401, "not_signed_in", "Sign in to the console with an admin key.")
    found, proof = by_digest[digest], call.headers.get(CSRF_HEADER, "")
    if call.scope["method"] != "GET" and not hmac.compare_digest(proof.encode(), found.csrf_token.encode()):
        raise _forged()
    return found


async def sign_in(call: Call) -> None:
    if CSRF_HEADER not in call.headers:  # there is no token yet, but another site cannot even send the header
        raise _forged()
    token = secrets.token_hex(32)
    offered = keys.digest((await _secret(call)).strip())
    known = (it for it, secret in _candidates(call, token) if hmac.compare_digest(secret, offered))
    if (signed_in := next(known, None)) is None:
        log.warning("console_sign_in_refused", request_id=f"req_{call.id}")
        raise ApiError(401, "invalid_api_key", "That is not the secret of an admin key.", "secret")
    await call.services.db.write(sign_ins.add, signed_in.digest, time.time(), SIGN_IN_SECONDS)
    log.info("console_sign_in", request_id=f"req_{call.id}", admin=signed_in.key)
    _set_cookie(call, token, SIGN_IN_SECONDS)
    await _describe(call, signed_in)


async def describe(call: Call) -> None:
    await _describe(call, await operator(call))


async def sign_out(call: Call) -> None:
    await call.services.db.write(sign_ins.remove, (await operator(call)).digest)
    _set_cookie(call, "", 0)
    await call.json({})


async def audit(call: Call, action: str, **subject: str) -> None:
    """Logs which admin key is about to act on a caller's behalf."""
    log.info(f"console_{action}", request_id=f"req_{call.id}", admin=(await operator(call)).key, **subject)


async def _secret(call: Call) -> str:
    body = bytearray()
    async for chunk in call.chunks():
        body += chunk
        if len(body) > SIGN_IN_BYTES:
            raise ApiError(413, "request_too_large", f"A sign-in can be at most {SIGN_IN_BYTES} bytes.")
    return required(decode_object(body, max_depth=2).get("secret"), str, "secret", "invalid_type")


async def _describe(call: Call, signed_in: Operator) -> None:
    loaded = call.services.loaded
    await call.json(
        {
            "key": signed_in.key,
            "csrf_token": signed_in.csrf_token,
            "agents": [{"name": name, "engine": it.settings.engine} for name, it in loaded.agents.items()],
            "keys": [
                {
                    "name": key.name,
                    "agents": sorted(loaded.keyring.by_name[key.name].agents),
                    "user_header": key.user_header,
                    "takes_jwt": key.jwt is not None,
                }
                for key in loaded.config.keys
            ],
            "attachment_bytes": loaded.config.limits.attachment_bytes,
        }
    )


def _candidates(call: Call, token: str) -> Iterator[tuple[Operator, bytes]]:
    """Who the token would be, for each admin secret's hash. So a sign-in ends when its secret is removed."""

    def signed(subject: bytes) -> str:
        return hmac.new(token.encode(), subject, hashlib.sha256).hexdigest()

    for key in admin_keys(call):
        for secret in key.digests:
            yield Operator(key.name, signed(secret + key.name.encode()), signed(b"csrf")), secret


def _set_cookie(call: Call, token: str, seconds: int) -> None:
    # TLS ends at a proxy, but the browser says which scheme it used.
    secure = "; Secure" if call.headers.get("origin", "").startswith("https:") else ""
    cookie = f"{COOKIE}={token}; Path=/console; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"
    call.reply_headers["set-cookie"] = cookie


def _forged() -> ApiError:
    return ApiError(403, "invalid_csrf_token", "This request did not come from the console. Reload the page.")
