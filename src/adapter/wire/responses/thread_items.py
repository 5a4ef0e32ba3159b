"""A thread's turns as one list of items, from which a chat app can draw it again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from adapter.model.events import FunctionCall, Pause, ToolCall
from adapter.model.ids import call_id, item_id
from adapter.model.journal import Decided, Entry, Header, Noted, returned_outputs
from adapter.model.request import Approval
from adapter.model.transcript import ThreadMessage
from adapter.wire.output import Item, Output
from adapter.wire.responses import objects
from adapter.wire.responses.render import input_item, item_object

Json = dict[str, Any]


@dataclass(frozen=True)
class Told:
    """One response of a thread. A deleted one has only its seeds."""

    id: str
    seeds: tuple[ThreadMessage, ...]
    prompt: ThreadMessage | None = None
    approvals: tuple[Approval, ...] = ()
    header: Header | None = None
    entries: list[Entry] | None = None

    @cached_property
    def output(self) -> Output | None:
        return Output.of(self.header, self.entries or []) if self.header else None

    @property
    def items(self) -> list[Item]:
        return self.output.items if self.output else []

    @property
    def has_answered(self) -> bool:
        """Whether the engine ran it to its end, so that nothing from before it still waits."""
        end = self.output and self.output.end
        return bool(end and end.status == "completed" and Noted not in map(type, self.entries or ()))


def items_of(turn: Told, earlier: Iterable[Told], later: Iterable[Told]) -> Iterator[tuple[Json, bool]]:
    """A turn's items in order, each with whether it is listed. The others keep their place for paging.

    `earlier` and `later` go outwards from the turn, and are read only as far as is needed.
    """
    marks = _marks(turn)
    outputs = returned_outputs(turn.entries or [])
    is_unlinked = any(item.kind == "mcp_call" for item in turn.items) and not (
        turn.header and turn.header.decided
    )
    asker = next((each for each in earlier if each.has_answered), None) if outputs or is_unlinked else None
    asked: list[msgspec.Struct] = [*map(input_item, turn.seeds), *_call_outputs(turn, outputs, asker)]
    for index, approval in enumerate(turn.approvals):
        its_id, request_id = item_id("mcpa", turn.id, f"in{index}"), approval.request_id
        decision = approval.approve, approval.reason or None
        asked.append(objects.ApprovalResponseItem(its_id, request_id, *decision, request_id))
    if turn.prompt:
        asked.append(input_item(turn.prompt))
    for each in asked:
        yield _as_json(each) | marks, True
    if asker and is_unlinked:
        turn = _linked(turn, asker)
    moved = _moved_calls(turn, later)
    for item in turn.items:
        shown = _as_json(item_object(item)) | marks
        if approved_by := moved.get(item.id):
            shown["approval_request_id"] = approved_by
        yield shown, item.id not in moved or bool(approved_by)


def _marks(turn: Told) -> Json:
    end = turn.output and turn.output.end
    error = objects.TurnError(end.code, end.message) if end and end.status == "failed" else None
    status: Any = end.status if end else "in_progress" if turn.header else "deleted"
    return msgspec.structs.asdict(objects.OfResponse(f"resp_{turn.id}", status, error))


def _call_outputs(
    turn: Told, outputs: dict[str, str], asker: Told | None
) -> Iterator[objects.CallOutputItem]:
    """Yields the outputs as items. The journal knows a call by the engine's id, the caller by its item's."""
    ours = {
        it.call.id: call_id(it.id)
        for it in (asker.items if asker else ())
        if isinstance(it.call, FunctionCall)
    }
    for index, (name, output) in enumerate(outputs.items()):
        yield objects.CallOutputItem(item_id("fco", turn.id, f"in{index}"), ours.get(name, name), output)


def _linked(turn: Told, asker: Told) -> Told:
    """Links a response from before format 0004 to the approval requests that it answered."""
    assert turn.header
    approved = {approval.request_id for approval in turn.approvals if approval.approve}
    decided = tuple(each for each in _requests(asker) if each.call_id or each.request_id in approved)
    header = msgspec.structs.replace(turn.header, decided=decided)
    return Told(turn.id, turn.seeds, turn.prompt, turn.approvals, header, turn.entries) if decided else turn


def _requests(turn: Told) -> list[Decided]:
    return [Decided(it.id, it.call.name, it.call.call_id) for it in turn.items if isinstance(it.call, Pause)]


def _moved_calls(turn: Told, later: Iterable[Told]) -> dict[str, str | None]:
    """The calls that a pause left open, and that are listed later or have not run.

    One that was approved, and of which the engine never told again, stays. It has its request's id.
    """
    open_calls = {it.id: it.call for it in turn.items if isinstance(it.call, ToolCall) and it.result is None}
    if not (open_calls and (requests := _requests(turn))):
        return {}
    told_again: set[str | None] = set()  # the ids of calls, and of their approval requests
    approved: set[str] = set()
    for each in later:
        answerer = _linked(each, turn) if each.header and not each.header.decided else each
        calls = [item for item in answerer.items if isinstance(item.call, ToolCall)]
        told_again.update(name for it in calls if it.call for name in (it.call.id, it.approval_request_id))
        approved.update(approval.request_id for approval in each.approvals if approval.approve)
        if each.header:
            approved.update(it.request_id for it in each.header.decided if it.is_approved)
        if each.has_answered:
            break
    moved: dict[str, str | None] = {name: None for name, call in open_calls.items() if call.id in told_again}
    for request in requests:
        about = [name for name, call in open_calls.items() if request.is_about(call)]
        about = about or [name for name, call in open_calls.items() if call.name == request.name]
        if about:
            del open_calls[about[0]]
            stays = request.request_id in approved - told_again and about[0] not in moved
            moved[about[0]] = request.request_id if stays else None
    return moved


def _as_json(item: msgspec.Struct) -> Json:
    fields = msgspec.structs.asdict(item).items()
    return {"type": item.__struct_config__.tag} | {name: it for name, it in fields if it is not msgspec.UNSET}
