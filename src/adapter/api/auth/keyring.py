"""Who is asking."""

import dataclasses
import hmac
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from adapter.api.auth.credentials import credential_in
from adapter.config.keys import digest
from adapter.config.settings import Config
from adapter.model.errors import ApiError, ConfigError

if TYPE_CHECKING:
    from adapter.api.auth.tokens import Issuers

INDEX_BYTES = 4


@dataclass(frozen=True, slots=True)
class Grant:
    """What a request's credentials allow."""

    key: str
    agents: frozenset[str]
    locked_vars: Mapping[str, Any]
    admin: bool = False
    claims: Mapping[str, Any] = field(default_factory=dict)
    user: str | None = None
    """The end user, if the credentials fix one."""
    chat_header: str | None = None


class Keyring:
    def __init__(self, config: Config, previous: "Keyring | None" = None) -> None:
        """`previous` is the keyring before a reload. The signing keys that it fetched are kept."""
        self.by_name: dict[str, Grant] = {}
        self._user_headers = {key.name: key.user_header.lower() for key in config.keys if key.user_header}
        self._secrets: dict[bytes, list[tuple[bytes, Grant]]] = {}
        for key in config.keys:
            agents = frozenset(config.agents if key.agents is None else key.agents)
            grant = self.by_name[key.name] = Grant(
                key.name, agents, key.vars, key.admin, chat_header=key.chat_header and key.chat_header.lower()
            )
            for hashed in key.digests:
                if other := self._by_digest(hashed):
                    raise ConfigError(f"keys: {key.name!r} has the same secret as {other.key!r}")
                self._secrets.setdefault(hashed[:INDEX_BYTES], []).append((hashed, grant))
        self._issuers: Issuers | None = None
        if any(key.jwt for key in config.keys):
            from adapter.api.auth import tokens

            self._issuers = tokens.Issuers(config.keys, previous._issuers if previous else None)

    async def grant(self, headers: Mapping[str, str], *, needs_user: bool = True) -> Grant:
        credential = credential_in(headers)
        if grant := self._by_digest(digest(credential)):
            has_user = needs_user and grant.key in self._user_headers
            return self.assume(grant.key, headers, {}) if has_user else grant
        if self._issuers and credential.count(".") == 2:
            key, claims = await self._issuers.verify(credential)
            return self.assume(key, headers, claims)
        message = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
        raise ApiError(401, "invalid_api_key", message, headers={"www-authenticate": "Bearer"})

    def assume(self, key: str, headers: Mapping[str, str], claims: dict[str, Any]) -> Grant:
        """The grant of a request whose credentials are taken to be good."""
        grant = self.by_name[key]
        if header := self._user_headers.get(key):
            return dataclasses.replace(grant, user=_user_in(headers, header))
        if self._issuers and (bearer := self._issuers.bearer(key, claims)):
            locked = {**grant.locked_vars, **bearer.vars}
            return dataclasses.replace(grant, locked_vars=locked, claims=claims, user=bearer.user)
        return grant

    def _by_digest(self, hashed: bytes) -> Grant | None:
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
