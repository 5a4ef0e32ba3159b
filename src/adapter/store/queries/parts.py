"""Messages and journals that are too large for one write, or to be encoded while other threads wait."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import msgspec
from sqlalchemy import bindparam, select, text

from adapter.model.journal import Entry
from adapter.model.pieces import joined
from adapter.model.transcript import ThreadMessage
from adapter.store.errors import StoreError
from adapter.store.records import Messages, decode_messages, encode
from adapter.store.schema.tables import message_parts, responses
from adapter.store.sql import Sql, Step, Transaction

# Sizes are in characters, and each message, file and entry counts as some more.
ROW_SIZE = 128 * 1024
PART_SIZE = 512 * 1024
MESSAGE_SIZE = 512
ENTRY_SIZE = 16
PARTS_PER_READ = 4
Join = Callable[[list[str]], str]


class _Part(msgspec.Struct, omit_defaults=True):
    messages: list[ThreadMessage] = []
    rest: str = ""
    """More of the text of the message before these."""
    is_last: bool = False


_decode_part = msgspec.json.Decoder(_Part).decode
_PUT = Sql(
    text(
        "INSERT INTO message_parts VALUES (:response, :field, :position, :data) "
        "ON CONFLICT (response_id, field, position) DO UPDATE SET data = excluded.data"
    )
)
_SOME = Sql(
    select(message_parts.c.position, message_parts.c.data)
    .where(message_parts.c.response_id == bindparam("response"), message_parts.c.field == bindparam("field"))
    .where(message_parts.c.position >= bindparam("start"), message_parts.c.position < bindparam("stop"))
    .order_by(message_parts.c.position)
)
_ROW = Sql(select(responses.c.messages).where(responses.c.id == bindparam("response")))


def is_large(messages: Iterable[ThreadMessage]) -> bool:
    return sum(map(_size, messages)) > ROW_SIZE


def for_row(messages: Messages) -> Messages:
    """The messages as their response's row holds them: without the fields that are large."""
    if not is_large((*messages.seeds, *messages.exchange)):
        return messages
    large = [field for field in ("seeds", "prompt", "answer") if is_large(_field(messages, field))]
    emptied = {field: None if field == "prompt" else () for field in large}
    return msgspec.structs.replace(messages, in_parts=(*messages.in_parts, *large), **emptied)


def put(response_id: str, messages: Messages, *fields: str) -> Iterator[Step]:
    """A step for each part of those of the fields that are large."""
    for field in fields:
        if is_large(held := _field(messages, field)):
            for position, part in enumerate(_split(held)):
                yield _PUT.step(response=response_id, field=field, position=position, data=encode(part))


def in_row(tx: Transaction, response_id: str) -> Messages:
    row = tx.row(_ROW, response=response_id)
    return decode_messages(row[0]) if row else Messages()


def whole(tx: Transaction, response_id: str, stored: Messages, join: Join = joined) -> Messages:
    """The messages of a row, with the fields that it keeps in parts.

    `join` makes one text of a message's parts. For a reply `text_of` will do, which copies nothing.
    """
    if not stored.in_parts:
        return stored
    fields = {}
    for field in stored.in_parts:
        if (found := _assembled(_read(tx, response_id, field), join)) is None:
            if field in (now := in_row(tx, response_id)).in_parts:
                raise StoreError(f"a part of the response {response_id} is missing from the store")
            return whole(tx, response_id, now, join)  # it was deleted meanwhile
        fields[field] = found[0] if field == "prompt" else found
    return msgspec.structs.replace(stored, in_parts=(), **fields)


def start_of_prompt(tx: Transaction, response_id: str) -> ThreadMessage | None:
    """A response's prompt, with no more of its text than one part holds."""
    stored = in_row(tx, response_id)
    if "prompt" not in stored.in_parts:
        return stored.prompt
    first = next(_read(tx, response_id, "prompt"), None)
    return first.messages[0] if first else None


def all_fit(entries: Sequence[Entry]) -> bool:
    """Whether a journal fits in its response's row. Every turn asks, so this is quicker than `fitting`."""
    room = ROW_SIZE - ENTRY_SIZE * len(entries)
    return room >= 0 and sum([len(e) if type(e) is str else _entry_size(e) for e in entries]) <= room


def fitting(entries: Sequence[Entry], start: int, room: int = ROW_SIZE) -> tuple[int, int]:
    """Where the entries from `start` on stop fitting in `room`, and the size of those that fit."""
    left = room
    for position in range(start, len(entries)):
        entry = entries[position]
        size = ENTRY_SIZE + (len(entry) if isinstance(entry, str) else _entry_size(entry))
        if size > left:
            return position, room - left
        left -= size
    return len(entries), room - left


def _entry_size(entry: Any) -> int:
    return sum(len(value) for value in msgspec.structs.astuple(entry) if isinstance(value, str))


def _size(message: ThreadMessage) -> int:
    return len(message.text) + len(message.alias or "") + MESSAGE_SIZE * (1 + len(message.files))


def _field(messages: Messages, field: str) -> tuple[ThreadMessage, ...]:
    held = getattr(messages, field)
    return (held,) if isinstance(held, ThreadMessage) else held or ()


def _split(messages: Iterable[ThreadMessage]) -> Iterator[_Part]:
    part, size = _Part(), 0
    for message in messages:
        head = msgspec.structs.replace(message, text=message.text[:PART_SIZE])
        if size and size + _size(head) > PART_SIZE:
            yield part
            part, size = _Part(), 0
        part.messages.append(head)
        size += _size(head)
        for start in range(PART_SIZE, len(message.text), PART_SIZE):
            yield part
            part = _Part(rest=message.text[start : start + PART_SIZE])
            size = len(part.rest)
    part.is_last = True
    yield part


def _read(tx: Transaction, response_id: str, field: str) -> Iterator[_Part]:
    """The parts in order, as far as there is no gap."""
    tx.may_take_long()
    start = 0
    while rows := tx.rows(_SOME, response=response_id, field=field, start=start, stop=start + PARTS_PER_READ):
        for position, data in rows:
            if position != start:
                return
            yield _decode_part(data)
            start += 1


def _assembled(parts: Iterable[_Part], join: Join) -> tuple[ThreadMessage, ...] | None:
    """Puts messages together from their parts. None if the last part never comes."""
    messages: list[ThreadMessage] = []
    rests: list[str] = []
    for part in parts:
        if part.rest:
            rests.append(part.rest)
        if rests and (part.messages or part.is_last):
            messages[-1] = msgspec.structs.replace(messages[-1], text=join([messages[-1].text, *rests]))
            rests.clear()
        messages += part.messages
        if part.is_last:
            return tuple(messages)
    return None
