"""The one record of a running turn."""

import msgspec

from adapter.model.events import Bookmark, Memo, Usage
from adapter.model.journal import End
from adapter.model.remains import Remain
from adapter.model.spending import Price, Spending


class RunState(msgspec.Struct, kw_only=True, omit_defaults=True):
    """All that has passed between a turn and its engine, beside the journal.

    The link, the driver and the exchange write it, and stages read it. It is stored with the claim and each
    flush, so that whoever ends the turn after a crash knows what its own process knew. It holds no header.
    """

    id: str = ""
    """The UUID of both the request and the response."""
    key: str = ""
    secret_id: str | None = None
    agent: str = ""
    engine: str = ""
    thread_id: str = ""
    epoch: int = 0
    """The thread's, as the turn claimed it."""
    depth: int = 0
    """The turn's place in its thread."""
    session_per_turn: bool = False
    price: Price | None = None
    """Its agent's, when it began."""

    backend: str = ""
    """The server that the turn is on, or tried last."""
    by_plain_url: bool = False
    unreachable: tuple[str, ...] = ()
    """The listed backends to which it could not connect."""
    reached: bool = False
    """A request that can start a run may have got to the engine."""
    heard: bool = False
    """The engine has shown that it is at work on this turn."""
    first_delta_seconds: float | None = None

    old_session: Remain | None = None
    """The one that the thread had, unless the engine has said that it is gone."""
    left_because: str = ""
    """Why the turn gave that up and began another: lost_session, moved or engine_changed."""
    reseed: str = ""
    """Why the whole history was sent: one of those, or fork, delete or no_session."""
    sent_history: bool = False
    session_id: str | None = None
    """The session that the connector named, if it did."""
    engine_session_id: str = ""
    engine_run_id: str = ""
    """These two are only for logs and spans: cut short, and without what neither may hold."""
    memo: Memo | None = None
    bookmark: Bookmark | None = None
    """Set once the connector has said that the run can be joined."""
    crashes: int = 0
    """How many processes have died while they ran the turn."""
    remains: tuple[Remain, ...] = ()
    """All that the engine may hold of the turn, as of the last flush."""

    # The rest is not stored. Times are by this process's monotonic clock.
    started: float = 0
    last_heard: float = 0
    """Infinite while the silence is not the engine's."""
    usage: Usage = Usage()
    spent: Spending | None = None
    """What its end has put in the ledger."""
    end: End | None = None
    detail: str = ""
    """Why it failed, in the engine's own words."""
    waits: bool = False
    """It has ended with calls for the caller to run or to approve."""
    seconds: float = 0
    sealed: list[str] = []
    """Encrypted originals of the calls that the turn leaves waiting, if a rule has changed them."""

    @property
    def listed_backend(self) -> str:
        """The backend's name, if the agent lists any."""
        return "" if self.by_plain_url else self.backend

    @property
    def engine_ids(self) -> dict[str, str]:
        """Those that are known. An id that a connector chose means nothing if no request got through."""
        ids = {"engine_session_id": self.engine_session_id, "engine_run_id": self.engine_run_id}
        return {name: its_id for name, its_id in ids.items() if its_id and self.reached}

    def only_has_newer_ids(self, stored: "RunState") -> bool:
        ids = {"engine_session_id": self.engine_session_id, "engine_run_id": self.engine_run_id}
        return self == msgspec.structs.replace(stored, **ids)

    def as_stored(self) -> "RunState":
        """A copy for the store, which is equal to the last unless the turn has something new to keep."""
        return msgspec.structs.replace(self, started=0, last_heard=0, usage=Usage(), sealed=[])
