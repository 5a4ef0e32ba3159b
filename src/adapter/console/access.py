"""Who a request to the console comes from. The browser keeps a random token, never the key."""

import contextlib
import hashlib
import hmac
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass

import structlog
from cachetools import TTLCache

from adapter.api.auth import refusals
from adapter.api.auth.keyring import Grant
from adapter.api.call import Call
from adapter.config import keys
from adapter.model.errors import ApiError
from adapter.store.console import sign_ins

log = structlog.get_logger()
COOKIE = "adapter_console"
CSRF_HEADER = "x-csrf-token"
SIGN_IN_SECONDS = 12 * 3600
# A browser sends the cookie of each adapter on the host, the newest last.
MOST_COOKIES = 16
_TOKEN = re.compile(rf"(?:^|[;,]) *{COOKIE}(?:_[0-9]+)?=([0-9a-f]{{64}})")
# Pages poll, so a sign-in's repeats of one read are logged this far apart.
REPEAT_SECONDS = 300
MOST_READS = 10_000
# The scope's keys for the console's `RecentReads`, and for the request's operator once that is known.
RECENT_READS = "adapter.recent_reads"
_OPERATOR = "adapter.operator"


@dataclass(frozen=True, slots=True)
class Operator:
    grant: Grant
    """That of the secret which it signed in with."""
    digest: str
    csrf_token: str
    may_change: bool
    """Whether it may cancel, delete and send."""
    keys: frozenset[str] | None
    """Those whose threads and figures it may see. None is all, even those that have left the config."""

    @property
    def key(self) -> str:
        return self.grant.key

    def sees(self, key: str) -> bool:
        return self.keys is None or key in self.keys


class RecentReads:
    """The reads that have just been logged. One that is crowded out is only logged again sooner."""

    def __init__(self) -> None:
        self._logged: TTLCache[bytes, bool] = TTLCache(MOST_READS, REPEAT_SECONDS)

    def is_new(self, *read: object) -> bool:
        hashed = hashlib.sha256(ascii(read).encode()).digest()  # a search can be long
        if hashed in self._logged:
            return False
        self._logged[hashed] = True
        return True


def console_keys(call: Call) -> list[keys.KeySettings]:
    return [key for key in call.services.loaded.config.keys if key.opens_console]


async def operator(call: Call) -> Operator:
    """Whoever the cookie belongs to. A request asks the store once, unless the config is reloaded in it."""
    found: Operator
    loaded, found = call.scope.get(_OPERATOR, (None, None))
    while loaded is not call.services.loaded:
        loaded = call.services.loaded
        found = await signed_in(call)
        _admit(call, found.grant)
        call.scope[_OPERATOR] = loaded, found
    return found


async def signed_in(call: Call) -> Operator:
    """Finds the sign-in, even of an expired key. A change must also prove where it came from."""
    by_digest = claimed(call)
    digest = await call.services.db.peek(sign_ins.valid, by_digest, time.time()) if by_digest else None
    if digest is None:
        raise ApiError(401, "not_signed_in", "Sign in to the console with the key of an admin or a viewer.")
    found, proof = by_digest[digest], call.headers.get(CSRF_HEADER, "")
    if call.scope["method"] != "GET" and not hmac.compare_digest(proof.encode(), found.csrf_token.encode()):
        raise forged()
    return found


def _admit(call: Call, grant: Grant) -> None:
    try:
        with refusals_logged(call):
            grant.check_expiry()
    except refusals.KeyRefused as expired:  # the page asks for a key when it gets this code
        raise ApiError(401, "not_signed_in", expired.message) from None
    call.services.loaded.keyring.log.used(call, grant.key, grant.secret_id)


async def admin(call: Call) -> Operator:
    """An operator who may cancel, delete and send."""
    found = await operator(call)
    with refusals_logged(call):
        if not found.may_change:
            message = "A viewer can read, but cannot cancel, delete or send. That needs an admin's key."
            raise refusals.wrong_role(found.key, found.grant.secret_id, message)
    return found


@contextlib.contextmanager
def refusals_logged(call: Call) -> Iterator[None]:
    try:
        yield
    except refusals.KeyRefused as refusal:
        call.services.loaded.keyring.log.refused(call, refusal)
        raise


async def audit(call: Call, action: str, **subject: object) -> None:
    """Logs which key is about to act on a caller's behalf."""
    log.info(f"console_{action}", request_id=f"req_{call.id}", admin=(await operator(call)).key, **subject)


async def audit_read(call: Call, action: str, **subject: object) -> None:
    """Logs as `audit` does, unless this sign-in has just read the same."""
    recent: RecentReads = call.scope[RECENT_READS]
    if recent.is_new((await operator(call)).digest, action, sorted(subject.items())):
        await audit(call, action, **subject)


def claimed(call: Call) -> dict[str, Operator]:
    """The sign-ins that the request's cookies could stand for, by their digests."""
    tokens = _TOKEN.findall(call.headers.get("cookie", ""))[-MOST_COOKIES:]
    return {it.digest: it for token in tokens for it in candidates(call, token)}


def candidates(call: Call, token: str) -> Iterator[Operator]:
    """Who the token would be, for each console secret. So a sign-in fails once its secret is removed."""

    def signed(subject: bytes) -> str:
        return hmac.new(token.encode(), subject, hashlib.sha256).hexdigest()

    keyring = call.services.loaded.keyring
    for key in console_keys(call):
        seen = None if key.sees is None else frozenset(key.sees)
        for secret in key.digests:
            digest = signed(secret + key.name.encode())
            if grant := keyring.by_digest(secret):
                yield Operator(grant, digest, signed(b"csrf"), key.admin, seen)


def forged() -> ApiError:
    return ApiError(403, "invalid_csrf_token", "This request did not come from the console. Reload the page.")
