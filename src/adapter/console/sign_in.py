"""The routes that begin, describe and end a sign-in."""

import math
import secrets
import time

import structlog

from adapter.api.auth import refusals
from adapter.api.call import Call
from adapter.config import keys
from adapter.config.limits import Limits
from adapter.console import access, revocation
from adapter.console.guesses import Guesses
from adapter.model.errors import ApiError
from adapter.store.console import sign_ins
from adapter.wire.reading.body import decode_object, required

log = structlog.get_logger()
BODY_BYTES = 16 * 1024
# The limit adds nothing to a secret this long, so it signs in regardless, and nobody can lock its holder out.
UNGUESSABLE_CHARACTERS = 32


async def begin(guesses: Guesses, call: Call) -> None:
    if access.CSRF_HEADER not in call.headers:  # there is no token yet, but no other site can send the header
        raise access.forged()
    token, secret = secrets.token_hex(32), await _secret(call)
    offered = keys.digest(secret)
    keyring, source = call.services.loaded.keyring, call.source
    grant = keyring.by_digest(offered)
    signed_in = next((it for it in access.candidates(call, token) if it.grant is grant), None)
    wait = guesses.wait(source)
    if wait and not (signed_in and len(secret) >= UNGUESSABLE_CHARACTERS):
        raise _too_many(math.ceil(wait))
    if signed_in is None:
        guesses.add(source)
        log.warning(
            "console_sign_in_refused", request_id=f"req_{call.id}", peer=source.peer, client=source.client
        )
        if grant:  # only the log tells this from a wrong secret
            keyring.log.refused(call, refusals.wrong_role(grant.key, grant.secret_id, "No console."))
        raise ApiError(401, "invalid_api_key", "That is not the secret of an admin or a viewer.", "secret")
    with access.refusals_logged(call):
        signed_in.grant.check_expiry()
    tag, db = await revocation.tag(signed_in.key, offered), call.services.db
    await db.write(sign_ins.remove, list(access.claimed(call)))  # the browser is about to forget them
    await db.write(sign_ins.add, signed_in.digest, tag, time.time(), access.SIGN_IN_SECONDS)
    secret_id = signed_in.grant.secret_id
    log.info("console_sign_in", request_id=f"req_{call.id}", admin=signed_in.key, secret_id=secret_id)
    keyring.log.used(call, signed_in.key, secret_id)
    _set_cookie(call, token, access.SIGN_IN_SECONDS)
    await _describe(call, signed_in)


async def describe(call: Call) -> None:
    await _describe(call, await access.operator(call))


async def end(call: Call) -> None:
    await access.signed_in(call)
    await call.services.db.write(sign_ins.remove, list(access.claimed(call)))
    _set_cookie(call, "", 0)
    await call.json({})


async def _secret(call: Call) -> str:
    body = bytearray()
    async for chunk in call.chunks():
        body += chunk
        if len(body) > BODY_BYTES:
            raise ApiError(413, "request_too_large", f"A sign-in can be at most {BODY_BYTES} bytes.")
    fields, _ = decode_object(body, Limits(json_depth=2))
    secret: str = required(fields.get("secret"), str, "secret", "invalid_type")
    return secret.strip()


async def _describe(call: Call, signed_in: access.Operator) -> None:
    loaded = call.services.loaded
    callers = [key for key in loaded.config.keys if not key.role and signed_in.sees(key.name)]
    agents = loaded.agents_of(signed_in.keys)
    await call.json(
        {
            "key": signed_in.key,
            "csrf_token": signed_in.csrf_token,
            "may_change": signed_in.may_change,
            "sees": None if signed_in.keys is None else sorted(signed_in.keys),
            "agents": [
                {"name": name, "engine": it.settings.engine, "client_tools": it.settings.client_tools}
                for name, it in loaded.agents.items()
                if name in agents
            ],
            "keys": [
                {
                    "name": key.name,
                    "agents": sorted(loaded.keyring.by_name[key.name].agents),
                    "user_header": key.user_header,
                    "takes_jwt": key.jwt is not None,
                }
                for key in callers
            ],
            "attachment_bytes": loaded.config.limits.attachment_bytes,
        }
    )


def _set_cookie(call: Call, token: str, seconds: int) -> None:
    """Sets the cookie, for the scheme and the port that the browser says it used. A proxy hides them.

    A host's ports share their cookies, so the port is in the name.
    """
    origin = call.headers.get("origin", "")
    port = origin.rpartition(":")[2]
    name = f"{access.COOKIE}_{port}" if port.isascii() and port.isdigit() else access.COOKIE
    secure = "; Secure" if origin.startswith("https:") else ""
    cookie = f"{name}={token}; Path=/console; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"
    call.reply_headers["set-cookie"] = cookie


def _too_many(seconds: int) -> ApiError:
    message = f"Too many wrong secrets have come from this address. Try again in {seconds} s."
    return ApiError(429, "rate_limit_exceeded", message, headers={"retry-after": str(seconds)})
