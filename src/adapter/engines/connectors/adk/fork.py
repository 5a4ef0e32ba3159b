"""What a fork takes from the session that it leaves: the events, state and artifacts up to its parent."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import structlog

from adapter.engines.connectors.adk import messages, replay
from adapter.engines.connectors.adk.artifacts import leads_out
from adapter.engines.connectors.adk.mark import Mark, actions_of
from adapter.engines.errors import EngineError, HttpError, TooLarge
from adapter.engines.toolkit.copying import is_momentary
from adapter.engines.toolkit.loose_json import Json, as_object, objects
from adapter.model.ids import item_id
from adapter.model.turn import ForkPoint, Message, Turn

log = structlog.get_logger()
USER_SCOPE = "user:"
# These keys are not the session's own.
SCOPED = ("app:", USER_SCOPE, "temp:")
MOST_ARTIFACT_COPIES = 64


@dataclass(frozen=True, slots=True)
class Inheritance:
    events: list[Json]
    state: Json
    artifacts: dict[str, int]
    """The last version of each."""
    news: tuple[Message, ...]
    """The turn's own seeds, which go with its prompt, as they would have in the session itself."""


def inheritance(session: Json, fork: ForkPoint, turn: Turn, *, with_events: bool) -> Inheritance:
    """Raises `EngineError` if the session does not show how it stood then."""
    whole = objects(session.get("events"))
    so_far = Mark.of(fork.memo).events_so_far(whole)
    if so_far is None or replay.waits_behind_a_route(so_far):
        raise EngineError("the session cannot be copied as it stood after that turn")
    # With no end user, each session has a `userId` of its own, so what is under that is the thread's too.
    is_own_user = turn.user is None and not fork.memo.get("named")
    others = tuple(scope for scope in SCOPED if not (is_own_user and scope == USER_SCOPE))
    changed_later = _merged(whole[len(so_far) :], "stateDelta")
    state = {key: value for key, value in as_object(session.get("state")).items() if key not in changed_later}
    state |= _merged(so_far, "stateDelta")
    artifacts = fork.memo.get("artifacts", {}) | _merged(so_far, "artifactDelta")
    events: list[Json] = []
    news: tuple[Message, ...] = ()
    if with_events:
        seen = len(turn.history) - fork.unseen
        own = item_id("msg", turn.response_id.removeprefix("resp_"), "in")
        news = tuple(message for message in turn.history[seen:] if message.id.startswith(own))
        callers_calls = frozenset(call for message in turn.history for call in message.client_calls)
        events = replay.replayable(so_far, fork.memo["speaker"], callers_calls)
        events += messages.seed(turn.history[seen : len(turn.history) - len(news)], fork.memo["speaker"])
    return Inheritance(
        events,
        {key: value for key, value in state.items() if not key.startswith(others)},
        {name: version for name, version in artifacts.items() if not name.startswith(others)},
        news,
    )


async def copy_artifacts(
    versions: dict[str, int], copy: Callable[[str, int], Awaitable[None]]
) -> dict[str, int]:
    """Copies what can be had, and returns the last version of each in the new session.

    Earlier versions go too while they are few, so that the numbers which the agent has noted stay true.
    """
    is_whole = sum(versions.values()) + len(versions) <= MOST_ARTIFACT_COPIES
    names = [name for name in versions if not leads_out(name)][-MOST_ARTIFACT_COPIES:]
    copied: dict[str, int] = {}
    for name in names:
        for version in range(0 if is_whole else versions[name], versions[name] + 1):
            try:
                await copy(name, version)
            except (HttpError, TooLarge) as error:
                if is_momentary(error):
                    raise
                continue
            copied[name] = copied.get(name, -1) + 1
    if lost := len(versions) - len(copied):
        log.warning("artifacts_not_copied", count=lost)
    return copied


def _merged(events: list[Json], kind: str) -> Json:
    return {key: value for event in events for key, value in as_object(actions_of(event).get(kind)).items()}
