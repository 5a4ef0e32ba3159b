"""A guard's verdicts on earlier messages, so that a resent history is not judged again."""

import hashlib
import threading
from sys import getsizeof

import cachetools
import msgspec

from adapter.model.request import Caller
from adapter.rules.guards.protocol import Said, Verdict

MOST_BYTES = 32 << 20
ENTRY_BYTES = 256


def _size(verdict: Verdict) -> int:
    return ENTRY_BYTES + getsizeof(verdict.text)


class Verdicts:
    """Keeps the latest, each for its own caller and agent. Planning reads them on threads."""

    def __init__(self) -> None:
        self._kept: cachetools.LRUCache[bytes, Verdict] = cachetools.LRUCache(MOST_BYTES, _size)
        self._lock = threading.Lock()

    def get(self, caller: Caller, agent: str, said: Said) -> Verdict | None:
        key = _key(caller, agent, said)
        with self._lock:
            return self._kept.get(key)

    def keep(self, caller: Caller, agent: str, said: Said, verdict: Verdict) -> None:
        if _size(verdict) <= MOST_BYTES // 8:
            key = _key(caller, agent, said)
            with self._lock:
                self._kept[key] = verdict

    def rewritten(self, caller: Caller, agent: str, text: str) -> str:
        """What the guard made of a message, if that is known."""
        verdict = self.get(caller, agent, Said("user", text)) or self.get(
            caller, agent, Said("assistant", text)
        )
        return text if verdict is None or verdict.text is None else verdict.text


def _key(caller: Caller, agent: str, said: Said) -> bytes:
    """Clients trim a message before they send it again."""
    whose = msgspec.json.encode((caller.key, caller.user, agent, said.role))
    return hashlib.sha256(whose + said.text.strip().encode()).digest()
