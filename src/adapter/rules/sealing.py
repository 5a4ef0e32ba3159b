"""The stage that encrypts a turn's vars and forwarded headers for whichever process may take it over."""

import contextlib
import functools
import hmac
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from typing import Any

import msgspec
from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from adapter.config.settings import Config
from adapter.engines.agent import Agent
from adapter.turns.stage import Draft, Stage

_decode = msgspec.json.Decoder(tuple[dict[str, Any], dict[str, str]]).decode


class Sealing(Stage):
    """Either may hold a credential. The keys' secrets are what all replicas have, and the store has not."""

    def __init__(self, config: Config, agents: Mapping[str, Agent]) -> None:
        self._digests = {key.name: sorted(key.digests) for key in config.keys if key.digests}
        self._is_needed = any(agent.engine.can_rejoin for agent in agents.values())

    def __bool__(self) -> bool:
        return bool(self._is_needed and self._digests)

    def apply(self, draft: Draft) -> None:
        """Seals a copy under each of the key's secrets, since the next deploy may drop either."""
        if (draft.vars or draft.engine_headers) and draft.agent.engine.can_rejoin:
            # A key that takes JWTs has no secret of its own.
            digests = self._digests.get(draft.request.caller.key) or next(iter(self._digests.values()))
            plain = msgspec.json.encode((draft.vars, draft.engine_headers))
            draft.sealed = [_cipher(digest).encrypt(plain).decode() for digest in digests]

    def adopt(self, draft: Draft) -> None:
        ciphers = MultiFernet([_cipher(digest) for each in self._digests.values() for digest in each])
        for sealed in draft.sealed:
            with contextlib.suppress(InvalidToken):
                draft.vars, draft.engine_headers = _decode(ciphers.decrypt(sealed))
                draft.sealed = []
                return


@functools.lru_cache(maxsize=1024)
def _cipher(digest: bytes) -> Fernet:
    return Fernet(urlsafe_b64encode(hmac.digest(digest, b"a running turn's brief", "sha256")))
