"""Finding anyone's threads by the words of a message or of a title. Each call does a bounded amount."""

from sqlalchemy import select

from adapter.model.request import Caller
from adapter.model.transcript import ThreadMessage
from adapter.store.console import browse, teams
from adapter.store.console.browse import Filter, Listed, Position
from adapter.store.queries import search
from adapter.store.records import ResponseRef
from adapter.store.schema.tables import threads
from adapter.store.sql import Transaction

MESSAGES_PER_CALL = 500
TITLES_PER_CALL = 2000


def in_messages(
    tx: Transaction, words: set[str], wanted: Filter, before: int, limit: int
) -> tuple[list[tuple[Listed, ResponseRef, ThreadMessage]], int | None]:
    """Matching threads, each with its newest message that holds the words, and where to go on."""
    hits, onward = _hits(tx, words, wanted, before)
    unshown = browse.among(tx, {place.thread_id for place, _ in hits}, wanted)
    found = []
    for place, said in hits:
        if thread := unshown.pop(place.thread_id, None):
            found.append((thread, place, said))
        if len(found) == limit and unshown:
            return found, _position(tx, place, said)
    return found, onward


def in_titles(
    tx: Transaction, words: set[str], wanted: Filter, before: Position, limit: int
) -> tuple[list[Listed], Position | None]:
    """Matching threads whose title holds the words, and where to go on. Titles are in no index."""
    labels = select(threads.c.updated_at, threads.c.id, threads.c.label).where(threads.c.label.is_not(None))
    rows, onward = browse.by_age(tx, labels, wanted, before, TITLES_PER_CALL)
    hits = [(at, name) for at, name, label in rows if words <= search.words(browse.title_in(label) or "")]
    listed = browse.among(tx, [name for _, name in hits[:limit]], wanted)
    found = [listed[name] for _, name in hits[:limit] if name in listed]
    return found, hits[limit - 1] if len(hits) > limit else onward


def _hits(
    tx: Transaction, words: set[str], wanted: Filter, before: int
) -> tuple[list[search.Hit], int | None]:
    team, owner = wanted.team, None
    if team and len(team) == len(wanted.users) == 1 and wanted.agent:
        owner = _owner(min(team), wanted.users[0], wanted.agent)
    elif team is not None:
        return teams.messages(tx, words, team, MESSAGES_PER_CALL, before)
    hits, has_more = search.find(tx, words, owner, MESSAGES_PER_CALL, before)
    return hits, _position(tx, *hits[-1]) if has_more else None


def _position(tx: Transaction, place: ResponseRef, said: ThreadMessage) -> int | None:
    return search.position(tx, said.id or "", _owner(place.key_name, place.end_user, place.agent))


def _owner(key: str, bucket: str, agent: str) -> Caller:
    return Caller(key, bucket or None, frozenset([agent]), {}, {})
