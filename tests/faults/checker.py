"""Holds a fault run's record against what docs/durability.md promises. It does no I/O."""

from collections import Counter

from tests.faults.record import MARK_END, mark_of, names_in, user_of

# The store's writer and readers start their threads and connections when they are first needed.
SPARE_THREADS = 14
SPARE_DESCRIPTORS = 12
STORE_CONNECTIONS = 16
BLOCKS_GROWTH = 1.03


def check(record):
    """Each broken promise, as (promise, detail)."""
    promises = (kept, honest, ended, ran_once, private, remembered, forgotten, erased, unhurt)
    promises += (no_leak, no_surprise)
    return [(promise.__name__, detail) for promise in promises for detail in promise(record)]


def kept(record):
    """A response is stored as its client saw it end."""
    for turn in record.turns.values():
        stored = record.stored.get(turn.name)
        in_doubt = record.over_network and turn.code == "store_unavailable"
        if turn.delete_sent or not turn.response_id:
            continue
        if stored is None:
            yield f"{turn.name} got an id, and is not found"
        elif turn.status in ("completed", "cancelled"):
            if (stored.status, stored.text) != (turn.status, turn.text):
                yield f"{turn.name} was {turn.status} with {turn.text[:80]!r}, and is {str(stored)[:200]}"
        elif turn.status == "failed" and stored.status != "failed" and not in_doubt:
            yield f"{turn.name} was failed, and is {stored.status}"


def honest(record):
    """`completed` means the engine's whole answer, and any other text is the start of it."""
    finished = {run.name for run in record.engine_runs if run.finished}
    for turn in record.turns.values():
        stored = record.stored.get(turn.name)
        views = [("the client", turn.status, turn.text or ""), ("the stream", None, turn.deltas)]
        for where, status, text in [*views, *([("the store", stored.status, stored.text)] if stored else [])]:
            if status == "completed" and (turn.name not in finished or text != turn.answer):
                yield f"{turn.name} is completed in {where}, without the engine's whole answer"
            elif not turn.answer.startswith(text):
                yield f"{turn.name} has text in {where} that the engine did not send: {text[:80]!r}"


def ended(record):
    """No response stays in progress, and no thread busy."""
    yield from (
        f"{name} is in progress" for name, now in record.stored.items() if now.status == "in_progress"
    )
    yield from (f"{count} {what}" for what, count in record.leftovers.items() if count)


def ran_once(record):
    for name, count in Counter(run.name for run in record.engine_runs).items():
        if count > 1:
            yield f"{name} ran {count} times"


def private(record):
    """No text crosses to another user, in the engine, in a stream or in the store."""
    for run in record.engine_runs:
        if strangers := {user_of(name) for _, name in [*run.knew, ("user", run.name)]} - {run.user}:
            yield f"the engine ran {run.name} for {run.user} with text of {sorted(strangers)}"
    for turn in record.turns.values():
        names = names_in(f"{turn.deltas} {turn.text}")
        if stored := record.stored.get(turn.name):
            names += [*names_in(stored.text), *(name for _, name in stored.input_items)]
            if stored.others_can_read:
                yield f"another user can read {turn.name}"
        if strangers := set(map(user_of, names)) - {turn.user}:
            yield f"{turn.name} holds text of {sorted(strangers)}"


def remembered(record):
    """The engine and `input_items` have, in order, each completed turn that a turn follows."""
    items = [(name, "input_items", now.input_items) for name, now in record.stored.items()]
    for name, where, held in [*items, *((run.name, "the engine", run.knew) for run in record.engine_runs)]:
        rest = iter(held)
        for message in _history(record, name):
            if message not in rest:
                yield f"for {name}, {where} lacks {message}"
                break


def forgotten(record):
    """A deleted turn cannot be read, and no later turn's engine knows it."""
    deleted = {turn.name: turn.deleted_at for turn in record.turns.values() if turn.deleted_at}
    yield from (f"{name} was deleted, and can be read" for name in deleted if name in record.stored)
    for name, stored in record.stored.items():
        if held := deleted.keys() & {earlier for _, earlier in stored.input_items}:
            yield f"the input_items of {name} hold the deleted {sorted(held)}"
    for run in record.engine_runs:
        sent_at = record.turns[run.name].sent_at
        if held := {name for _, name in run.knew if deleted.get(name, sent_at) < sent_at}:
            yield f"for {run.name}, the engine knew the deleted {sorted(held)}"


def erased(record):
    """Nothing of a deleted turn is left in any table, in SQLite's files or in the engine."""
    yield from (
        f"erase exited 0, and the engine still had some of {user}" for user in record.left_after_erase
    )
    for where, marks in record.marks.items():
        found = [turn for turn in record.turns.values() if mark_of(turn.name)[-MARK_END:] in marks]
        yield from (
            f"{turn.name} was deleted, and its mark is in {where}" for turn in found if turn.deleted_at
        )
        if not found:
            yield f"no mark at all is found in {where}, so the search shows nothing"


def unhurt(record):
    """A slow link and a heavy neighbour fail no turn."""
    for turn in record.turns.values():
        stored = record.stored.get(turn.name)
        failed = "failed" in (turn.status, stored and stored.status) and turn.script.ending == "done"
        if turn.sent_at < record.calm_until and (failed or turn.refused):
            yield f"{turn.name} {'was refused' if turn.refused else f'failed with {turn.code}'}"


def no_leak(record):
    for before, after in record.censuses:
        if after.tasks != before.tasks:
            yield f"tasks came: {after.tasks - before.tasks}; tasks went: {before.tasks - after.tasks}"
        if after.turn_objects:
            yield f"objects of ended turns: {after.turn_objects}"
        if after.peer_connections:
            yield f"{after.peer_connections} connections to the engine or to clients"
        for what, most in (
            ("threads", before.threads + SPARE_THREADS),
            ("descriptors", before.descriptors + SPARE_DESCRIPTORS),
            ("store_connections", STORE_CONNECTIONS),
            ("blocks", before.blocks * BLOCKS_GROWTH),
        ):
            if getattr(after, what) > most:
                yield f"{what} grew from {getattr(before, what)} to {getattr(after, what)}"


def no_surprise(record):
    yield from record.surprises
    if not any(turn.status == "completed" for turn in record.turns.values()):
        yield "no turn completed, so the run shows nothing"


def _history(record, name):
    messages = []
    while name := record.turns[name].follows:
        if not record.turns[name].delete_sent:
            messages[:0] = [("user", name), ("assistant", name)]
    return messages
