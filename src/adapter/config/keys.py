"""`[[keys]]`: who may call, as whom, and how much."""

import hashlib
import re
from typing import Annotated, Any, Literal

import msgspec

from adapter.config.base import FilePath, Name, Table
from adapter.config.checks import check_header_name, check_proxy, check_url
from adapter.config.spending import Quota

# No shared-secret algorithm: with one, whoever knows the public key could sign.
Algorithm = Literal["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
Claim = Name | Annotated[tuple[Name, ...], msgspec.Meta(min_length=1)]
"""A claim's name, or the path to a nested one. Names can hold dots, so a path is a list."""
Rotating = Name | Annotated[tuple[Name, ...], msgspec.Meta(min_length=1)]


class JwtSettings(Table, frozen=True, kw_only=True):
    issuer: Name
    audience: Name
    jwks_url: str | None = None
    proxy: str | None = None
    public_key: FilePath | None = None
    algorithms: Annotated[tuple[Algorithm, ...], msgspec.Meta(min_length=1)] = ("RS256", "ES256")
    leeway_seconds: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 30
    user_claim: Claim = "sub"
    var_claims: dict[str, Claim] = {}

    def __post_init__(self) -> None:
        if (self.jwks_url is None) == (self.public_key is None):
            raise ValueError("needs one of `jwks_url` and `public_key`")
        if self.jwks_url is not None:
            check_url("jwks_url", self.jwks_url)
        if self.proxy is not None:
            if self.jwks_url is None:
                raise ValueError("`proxy` needs `jwks_url`")
            check_proxy(self.proxy)


class KeySettings(Table, frozen=True, kw_only=True):
    name: Name
    secret: Rotating | None = None
    secret_sha256: Rotating | None = None
    jwt: JwtSettings | None = None
    user_header: str | None = None
    chat_header: str | None = None
    agents: tuple[str, ...] | None = None
    vars: dict[str, Any] = {}
    admin: bool = False
    role: Literal["viewer", "metrics"] | None = None
    sees: tuple[str, ...] | None = None
    """The keys whose threads and figures the console shows it. Default: all."""
    limits: Quota | None = None
    user_limits: Quota | None = None

    @property
    def opens_console(self) -> bool:
        return self.admin or self.role == "viewer"

    @property
    def reads_metrics(self) -> bool:
        """Not if it sees only some keys, since the metrics hold every key's figures."""
        return (self.admin or self.role is not None) and self.sees is None

    @property
    def secrets(self) -> tuple[str, ...]:
        return _each(self.secret)

    @property
    def digests(self) -> frozenset[bytes]:
        """The hash of every secret, whether it is given plain or hashed."""
        return frozenset([*map(digest, self.secrets), *map(bytes.fromhex, _each(self.secret_sha256))])

    def __post_init__(self) -> None:
        if not all(secret and secret.isascii() and secret.isprintable() for secret in self.secrets):
            raise ValueError("`secret` travels in a header, so it must be printable ASCII and not blank")
        if not all(re.fullmatch("[0-9a-fA-F]{64}", hashed) for hashed in _each(self.secret_sha256)):
            raise ValueError("`secret_sha256` must be 64 hex digits; `adapter keys new` makes one")
        if digest("") in self.digests:
            raise ValueError("`secret_sha256` is the hash of an empty secret")
        for header in (self.user_header, self.chat_header):
            if header is not None:
                check_header_name(header)
        if self.jwt is None and not self.digests:
            raise ValueError("needs a `secret`, a `secret_sha256` or a `jwt` table")
        if self.jwt and (self.digests or self.user_header or self.admin):
            raise ValueError("a key with `jwt` cannot have a secret, a `user_header` or `admin`")
        if self.jwt and (twice := self.jwt.var_claims.keys() & self.vars.keys()):
            raise ValueError(f"`{min(twice)}` is in both `vars` and `jwt.var_claims`")


def digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()


def _each(given: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (given.strip(),) if isinstance(given, str) else tuple(text.strip() for text in given or ())
