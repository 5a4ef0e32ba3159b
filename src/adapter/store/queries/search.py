"""The word index. Words are cut here and not by the database, so both stores find the same messages."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable

from sqlalchemy import text

from adapter.model.ids import parse_item_id
from adapter.model.request import Caller
from adapter.model.transcript import ThreadMessage
from adapter.store.queries import responses
from adapter.store.records import ResponseRef, encode
from adapter.store.sql import Sql, Transaction

WORD_CHARACTERS = 64
# PostgreSQL's tsvector holds 1 MB, so a longer message takes as many distinct words as surely fit.
WORDS_BYTES = 700_000
_SLICE = 1 << 18
_ACCENTS = re.compile("[\u0300-\u036f]")
# Chinese and Japanese are written without spaces, so each of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]{{1,{WORD_CHARACTERS}}}")


def _matching(sql: str) -> Sql:
    return Sql(
        text(sql.format(match="search MATCH :query")),
        postgresql=text(sql.format(match="words @@ CAST(:query AS tsquery)")),
    )


_INSERT = "INSERT INTO search (words, response_id, message_id) VALUES ({words}, :response_id, :message_id)"
_ADD = Sql(
    text(_INSERT.format(words=":words")),
    postgresql=text(_INSERT.format(words="array_to_tsvector(string_to_array(:words, ' '))")),
)
_REMOVE = _matching("DELETE FROM search WHERE {match} AND message_id = :message_id")
_REMOVE_ALL = _matching("DELETE FROM search WHERE {match}")
_POSITION = _matching("SELECT rowid FROM search WHERE {match} AND message_id = :message_id")
_FIND = _matching(
    "SELECT response_id, message_id FROM search WHERE {match} AND rowid < :before "
    "ORDER BY rowid DESC LIMIT :limit"
)
_MARK_FOR_SCRUB = Sql(text("INSERT INTO flags VALUES ('scrub') ON CONFLICT DO NOTHING"))
NEWEST = (1 << 63) - 1


def words(prose: str) -> set[str]:
    """Case and accents do not count."""
    found: set[str] = set()
    size = start = 0
    while start < len(prose) and size < WORDS_BYTES:
        stop = prose.find(" ", start + _SLICE, start + 2 * _SLICE)
        stop = start + 2 * _SLICE if stop < 0 else stop
        for word in _words(prose[start:stop]) - found:
            size += len(word.encode()) + 5
            if size < WORDS_BYTES:
                found.add(word)
        start = stop
    return found


def _words(prose: str) -> set[str]:
    if not prose.isascii():
        prose = _ACCENTS.sub("", unicodedata.normalize("NFKD", prose))
    return set(_WORD.findall(prose.casefold()))


def add(tx: Transaction, place: ResponseRef, messages: Iterable[ThreadMessage]) -> None:
    for message in messages:
        if found := words(message.text):
            tags = (_owner_tag(place.key_name, place.end_user, place.agent), _response_tag(place.id))
            tx.run(_ADD, words=" ".join((*tags, *found)), response_id=place.id, message_id=message.id)


def remove(tx: Transaction, response_id: str, messages: Iterable[ThreadMessage] | None = None) -> None:
    """Removes those messages of a response, or all."""
    query = _all_of(tx, [_response_tag(response_id)])
    if messages is None:
        tx.run(_REMOVE_ALL, query=query)
    for message in messages or ():
        tx.run(_REMOVE, query=query, message_id=message.id)
    if tx.dialect.name == "sqlite":
        tx.run(_MARK_FOR_SCRUB)


def position(tx: Transaction, message_id: str, caller: Caller) -> int | None:
    """Where a message stands in the index, to go on from it."""
    parsed = parse_item_id(message_id)
    place = parsed and responses.place(tx, parsed[0])
    if not (place and caller.owns(place.key_name, place.end_user, place.agent)):
        return None
    row = tx.row(_POSITION, query=_all_of(tx, [_response_tag(place.id)]), message_id=message_id)
    return row[0] if row else None


def find(
    tx: Transaction, wanted: set[str], caller: Caller | None, limit: int, before: int = NEWEST
) -> list[tuple[ResponseRef, ThreadMessage]]:
    """The messages that hold all the words, newest first. A caller of None finds anyone's."""
    if not wanted or (caller and not caller.agents):
        return []
    query = _all_of(tx, wanted)
    if caller:
        owners = [_all_of(tx, [_owner_tag(caller.key, caller.bucket, agent)]) for agent in caller.agents]
        both, either = (" AND ", " OR ") if tx.dialect.name == "sqlite" else (" & ", " | ")
        query += f"{both}({either.join(owners)})"
    hits = tx.rows(_FIND, query=query, before=before, limit=limit)
    found: dict[str | None, tuple[ResponseRef, ThreadMessage]] = {}
    for response_id in {response_id for response_id, _ in hits}:
        if place := responses.place(tx, response_id):
            messages = responses.messages(tx, response_id)
            found |= {said.id: (place, said) for said in (*messages.seeds, *messages.exchange)}
    return [found[message_id] for _, message_id in hits if message_id in found]


def _all_of(tx: Transaction, terms: Iterable[str]) -> str:
    """Terms are letters and digits only, so quoting them is enough to keep them from being syntax."""
    if tx.dialect.name == "sqlite":
        return " AND ".join(f'"{term}"' for term in terms)
    return " & ".join(f"'{term}'" for term in terms)


# Tags are words that no text can yield: their first character is not a letter.
def _owner_tag(key: str, bucket: str, agent: str) -> str:
    return "§" + hashlib.sha256(encode([key, bucket, agent])).hexdigest()[:24]


def _response_tag(response_id: str) -> str:
    return "¶" + response_id.replace("-", "")
