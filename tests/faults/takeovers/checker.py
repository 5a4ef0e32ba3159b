"""Holds a takeover run's record against what the manual promises. It does no I/O."""

from tests.faults.takeovers.record import DRAIN_SECONDS

# A stream can begin just after SIGTERM, on a connection that was already open.
SHORTEST_MOVED_SECONDS = DRAIN_SECONDS / 2


def check(record):
    """Each broken promise, as (promise, detail)."""
    promises = (completed, right_answer, ran_once, nothing_left, whole_streams, no_call_fails, no_surprise)
    return [(promise.__name__, detail) for promise in promises for detail in promise(record)]


def completed(record):
    """A turn that reached its engine is completed, and no client heard otherwise.

    A first try that never got there is stored as failed, beside the retry that did.
    """
    for name, turn in record.turns.items():
        ends = [each.status for each in turn.stored]
        if name not in record.ledger:
            if "completed" in ends:
                yield f"{turn} is completed, and never ran"
        elif ends[-1:] != ["completed"] or set(ends[:-1]) - {"failed"}:
            yield f"{turn} reached its engine, and is stored as {ends}"
        elif turn.seen and turn.seen.status != "completed":
            yield f"{turn} is completed, and its client was told {turn.seen.status}"


def right_answer(record):
    for turn in record.turns.values():
        answers = (each for each in (turn.seen, *turn.stored) if each and each.status == "completed")
        for flaw in {_flaw_in(answer, turn) for answer in answers} - {None}:
            yield f"{turn} has {flaw}"


def _flaw_in(answer, turn):
    script = turn.script
    if _unbroken(answer.text) != _text_of(script):
        return f"the text {answer.text!r}"
    if len(answer.approvals) != (script.kind == "ask"):
        return f"{len(answer.approvals)} approval requests"
    are_right = [f"result of {script.name}" in result for result in answer.tool_results]
    if are_right != [True] * (script.kind == "tool"):
        return f"the tool results {answer.tool_results}"
    return None


def ran_once(record):
    for name, entries in record.ledger.items():
        if name not in record.turns:
            yield f"{name} ran, and nobody had asked for it"
        elif entries.count("began") > 1 or entries.count("tool") > 1:
            yield f"{record.turns[name]} has the ledger {entries}"


def nothing_left(record):
    for name, entries in record.ledger.items():
        if entries.count("began") > entries.count("finished") + entries.count("stopped"):
            yield f"{record.turns.get(name, name)} is still going"
    yield from (f"{count} {what}" for what, count in record.leftovers.items() if count)


def whole_streams(record):
    """However often a stream is resumed, no event or text is repeated or skipped."""
    for turn in record.turns.values():
        wanted, streamed = _text_of(turn.script), _unbroken(turn.deltas)
        if turn.numbers != list(range(len(turn.numbers))):
            yield f"{turn} streamed the events {turn.numbers}"
        elif not wanted.startswith(streamed) or (turn.is_streamed_to_end and streamed != wanted):
            yield f"{turn} streamed {turn.deltas!r}"


def no_call_fails(record):
    """In a deploy, a stream may be told that its turn has moved, and a resumed one to GET the response."""
    for turn in record.turns.values():
        for call in () if turn.among_kills else turn.calls:
            has_moved = call.outcome == "turn_moved" and call.seconds >= SHORTEST_MOVED_SECONDS
            is_lost = (call.what, call.outcome) == ("resume", "events_lost")
            if call.outcome != "ok" and not (call.is_stream and (has_moved or is_lost)):
                yield f"{call.what} gave {call.outcome} for {turn}"


def no_surprise(record):
    yield from record.surprises
    if not record.ledger:
        yield "no turn reached an engine"


def _text_of(script):
    return "".join(script.words) + (script.question if script.kind == "ask" else "")


def _unbroken(text):
    """The adapter puts a blank line between two messages."""
    return text.replace("\n\n", "")
