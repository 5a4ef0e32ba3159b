"""Who is asking."""

import dataclasses
import hmac
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from adapter.api.auth import refusals
from adapter.api.auth.credentials import credential_in
from adapter.api.auth.key_log import KeyLog
from adapter.api.auth.secret_ids import secret_ids
from adapter.config.keys import digest
from adapter.config.settings import Config
from adapter.model.errors import ApiError, ConfigError

if TYPE_CHECKING:
    from adapter.api.auth.tokens import Issuers

INDEX_BYTES = 4
ROLES = {"viewer": "read in the console", "metrics": "scrape GET /metrics"}
"""What each role is for."""


@dataclass(frozen=True, slots=True)
class Grant:
    """What a request's credentials allow."""

    key: str
    agents: frozenset[str]
    locked_vars: Mapping[str, Any]
    claims: Mapping[str, Any] = field(default_factory=dict)
    user: str | None = None
    """The end user, if the credentials fix one."""
    chat_header: str | None = None
    secret_id: str | None = None
    """Which of the key's secrets was sent. None for a token, and inside the process."""
    role: str | None = None
    reads_metrics: bool = False
    expires_at: float | None = None

    def check(self, *, scrapes: bool = False) -> None:
        """Refuses a key that may not call the API now, or with `scrapes` read the metrics."""
        self.check_expiry()
        if scrapes and not self.reads_metrics:
            message = "The metrics need a key with a `role` or `admin = true`, and without `sees`."
            raise refusals.wrong_role(self.key, self.secret_id, message, "admin_required")
        if self.role and not scrapes:
            message = f"This key's role is `{self.role}`: it can {ROLES[self.role]}, but not call the API."
            raise refusals.wrong_role(self.key, self.secret_id, message)

    def check_expiry(self) -> None:
        if self.expires_at is not None and time.time() >= self.expires_at:
            raise refusals.expired(self.key, self.secret_id, self.expires_at)


class Keyring:
    def __init__(self, config: Config, previous: "Keyring | None" = None) -> None:
        """`previous` is the keyring before a reload. The signing keys that it fetched are kept."""
        self.log: KeyLog = previous.log if previous else KeyLog()
        self.by_name: dict[str, Grant] = {}
        self._user_headers = {key.name: key.user_header.lower() for key in config.keys if key.user_header}
        self._secrets: dict[bytes, list[tuple[bytes, Grant]]] = {}
        for key in config.keys:
            agents = frozenset(config.agents if key.agents is None else key.agents)
            grant = self.by_name[key.name] = Grant(
                key.name,
                frozenset() if key.role else agents,
                key.vars,
                chat_header=key.chat_header and key.chat_header.lower(),
                role=key.role,
                reads_metrics=key.reads_metrics,
                expires_at=key.expires_at,
            )
            for hashed, secret_id in secret_ids(key.digests).items():
                if other := self.by_digest(hashed):
                    raise ConfigError(f"keys: {key.name!r} has the same secret as {other.key!r}")
                of_secret = dataclasses.replace(grant, secret_id=secret_id)
                self._secrets.setdefault(hashed[:INDEX_BYTES], []).append((hashed, of_secret))
        self._issuers: Issuers | None = None
        if any(key.jwt for key in config.keys):
            from adapter.api.auth import tokens

            self._issuers = tokens.Issuers(config.keys, previous._issuers if previous else None)

    async def grant(
        self, headers: Mapping[str, str], *, needs_user: bool = True, scrapes: bool = False
    ) -> Grant:
        """The grant of a request to the API, or with `scrapes` to the metrics."""
        credential = credential_in(headers)
        if grant := self.by_digest(digest(credential)):
            grant.check(scrapes=scrapes)
            header = self._user_headers.get(grant.key) if needs_user else None
            return dataclasses.replace(grant, user=_user_in(headers, header)) if header else grant
        if self._issuers and credential.count(".") == 2:
            key, claims = await self._issuers.verify(credential)
            self.by_name[key].check(scrapes=scrapes)
            return self.assume(key, headers, claims)
        raise refusals.unknown(is_missing=not credential)

    def assume(self, key: str, headers: Mapping[str, str], claims: dict[str, Any]) -> Grant:
        """The grant of a request whose credentials are taken to be good."""
        grant = self.by_name[key]
        if header := self._user_headers.get(key):
            return dataclasses.replace(grant, user=_user_in(headers, header))
        if self._issuers and (bearer := self._issuers.bearer(key, claims)):
            locked = {**grant.locked_vars, **bearer.vars}
            return dataclasses.replace(grant, locked_vars=locked, claims=claims, user=bearer.user)
        return grant

    def by_digest(self, hashed: bytes) -> Grant | None:
        """Finds a secret's grant. The hash's start only finds candidates, however many keys there are."""
        for known, grant in self._secrets.get(hashed[:INDEX_BYTES], ()):
            if hmac.compare_digest(known, hashed):
                return grant
        return None


def _user_in(headers: Mapping[str, str], name: str) -> str:
    """Reads the end user from a header. With the body's `user`, a caller could read anyone's threads."""
    try:
        user = headers.get(name, "").encode("latin-1").decode()
    except UnicodeError:
        user = ""
    if not user:
        raise ApiError(
            400, "invalid_user", f"This key needs the end user in the header `{name}`, in UTF-8.", name
        )
    return user
