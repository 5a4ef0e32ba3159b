"""JWTs as credentials. PyJWT does the checking; it is imported only for a config that has such a key."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jwt
import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from adapter.api.auth.jwks import KeySet
from adapter.api.auth.refusals import bad_token
from adapter.config.keys import Claim, JwtSettings, KeySettings
from adapter.model.errors import ConfigError

TOKEN_CHARACTERS = 32 * 1024


@dataclass(frozen=True, slots=True)
class Bearer:
    """What a valid token says of whoever holds it."""

    user: str
    vars: dict[str, Any]


@dataclass(frozen=True, slots=True)
class _Trust:
    key: str
    settings: JwtSettings
    public_key: Any


class Issuers:
    def __init__(self, keys: Iterable[KeySettings], previous: "Issuers | None" = None) -> None:
        self._trusted: dict[tuple[str, str], _Trust] = {}
        self._settings: dict[str, JwtSettings] = {}
        self._key_sets: dict[tuple[str, str | None], KeySet] = {}
        fetched = previous._key_sets if previous else {}
        for index, key in enumerate(keys):
            if not (settings := key.jwt):
                continue
            where = f"keys[{index}].jwt"
            if other := self._trusted.get((settings.issuer, settings.audience)):
                raise ConfigError(f"{where}: the key {other.key!r} has the same issuer and audience")
            public_key = settings.public_key and _read_key(settings.public_key, settings.algorithms, where)
            self._trusted[settings.issuer, settings.audience] = _Trust(key.name, settings, public_key)
            self._settings[key.name] = settings
            if url := settings.jwks_url:
                route = url, settings.proxy
                self._key_sets[route] = fetched.get(route) or KeySet(url, proxy=settings.proxy)

    async def verify(self, token: str) -> tuple[str, dict[str, Any]]:
        """The name of the key that accepts the token, and its claims."""
        if len(token) > TOKEN_CHARACTERS:
            raise bad_token(f"it has more than {TOKEN_CHARACTERS} characters")
        try:
            unchecked = jwt.decode_complete(token, options={"verify_signature": False})
            msgspec.json.encode(
                unchecked["payload"]
            )  # PyJWT lets in half a surrogate pair, which no store takes
            trust = self._trust_for(unchecked["payload"])
            return trust.key, await self._checked(token, unchecked["header"], trust)
        except jwt.PyJWTError as error:
            cause = str(error)[:200].encode(errors="replace").decode()
            raise bad_token(cause, type(error).__name__) from None
        except (UnicodeEncodeError, RecursionError):
            raise bad_token("its claims are not JSON in UTF-8") from None

    def bearer(self, key: str, claims: dict[str, Any]) -> Bearer | None:
        """The user and vars that a token's claims give. None for a key that takes no tokens."""
        if not (settings := self._settings.get(key)):
            return None
        user = _claim(claims, settings.user_claim)
        if type(user) not in (str, int) or user == "":
            raise bad_token(f"its claim {settings.user_claim!r} does not name a user")
        return Bearer(str(user), {name: _claim(claims, claim) for name, claim in settings.var_claims.items()})

    def _trust_for(self, unchecked: dict[str, Any]) -> _Trust:
        issuer, audience = unchecked.get("iss"), unchecked.get("aud")
        audiences = audience if isinstance(audience, list) else [audience]
        for (its_issuer, its_audience), trust in self._trusted.items():
            if its_issuer == issuer and its_audience in audiences:
                return trust
        raise bad_token("no key accepts its issuer (`iss`) and audience (`aud`)")

    async def _checked(self, token: str, header: dict[str, Any], trust: _Trust) -> dict[str, Any]:
        settings, algorithm = trust.settings, header.get("alg")
        if algorithm not in settings.algorithms:
            raise bad_token(f"its algorithm must be {' or '.join(settings.algorithms)}")
        candidates = [trust.public_key]
        if settings.jwks_url:
            key_set = self._key_sets[settings.jwks_url, settings.proxy]
            candidates = await key_set.keys(header.get("kid"), algorithm)
        for key in candidates:
            if _signs_with(key, algorithm):
                try:
                    return jwt.decode(
                        token,
                        key,
                        settings.algorithms,
                        issuer=settings.issuer,
                        audience=settings.audience,
                        leeway=settings.leeway_seconds,
                        options={"require": ["exp"], "verify_sub": False},  # `bearer` also takes a number
                    )
                except jwt.InvalidSignatureError:
                    continue
        raise bad_token("it is not signed with one of its issuer's keys")


def _claim(claims: dict[str, Any], claim: Claim) -> Any:
    value: Any = claims
    for name in [claim] if isinstance(claim, str) else claim:
        value = value.get(name) if isinstance(value, dict) else None
    if value is None:
        raise bad_token(f"it lacks the claim {claim!r}")
    return value


def _signs_with(key: Any, algorithm: str) -> bool:
    try:
        jwt.get_algorithm_by_name(algorithm).prepare_key(key)
    except (TypeError, jwt.InvalidKeyError):
        return False
    return True


def _read_key(path: Path, algorithms: tuple[str, ...], where: str) -> Any:
    try:
        key = load_pem_public_key(path.read_bytes())
    except OSError as error:
        raise ConfigError(f"{where}.public_key: {path} cannot be read: {error.strerror}") from None
    except (ValueError, UnsupportedAlgorithm):
        raise ConfigError(f"{where}.public_key: {path} is not a PEM file with BEGIN PUBLIC KEY") from None
    if not any(_signs_with(key, algorithm) for algorithm in algorithms):
        raise ConfigError(f"{where}.algorithms: {path} is not a key for {' or '.join(algorithms)}")
    return key
