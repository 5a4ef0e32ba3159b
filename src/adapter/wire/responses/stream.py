"""A journal as the Responses API's events."""

from typing import Any, assert_never

from msgspec import Struct

from adapter.model.events import FunctionCall
from adapter.model.journal import End, Header, Status
from adapter.model.pieces import PIECE_SIZE, LongText, text_of
from adapter.wire.errors import may_be_repeated, stream_error
from adapter.wire.habits import USUAL, Habits
from adapter.wire.output import Item, Prose
from adapter.wire.renderer import Renderer
from adapter.wire.responses import stream_events as events
from adapter.wire.responses.objects import Refusal, ResponseError, SummaryText
from adapter.wire.responses.render import (
    NOT_THE_CREATOR,
    CreatorFields,
    item_object,
    message_part,
    response_object,
)

_TERMINAL: dict[Status, events.Terminal] = {
    "completed": "response.completed",
    "incomplete": "response.incomplete",
    "cancelled": "response.incomplete",
}
_EVENTS_LOST = End(
    "failed",
    0,
    "events_lost",
    "This stream cannot be resumed from that event, since text could be repeated or skipped. "
    "GET the response, or stream it from its start. Do not send the message again.",
)


class _Keepalive(Struct):
    """An event with no number, so that the others keep those of a replay."""

    type: str = "keepalive"


class ResponseStream(Renderer):
    """Renders numbered events. The numbers depend on the journal alone, so a replay gives the same ones."""

    def __init__(
        self,
        header: Header,
        creator: CreatorFields = NOT_THE_CREATOR,
        habits: Habits = USUAL,
        *,
        starting_after: int = -1,
    ) -> None:
        super().__init__(header)
        if habits.ignores_comments:
            self.heartbeat = _Keepalive()
        self._habits = habits
        self._creator = creator
        self._starting_after = starting_after
        self._number = 0
        self._is_silent = False
        self._set_aside = -1  # the number of the error that ends a stream at a handover
        response = response_object(self.output, creator)
        self._emit(events.StatusEvent("response.created", response))
        self._emit(events.StatusEvent("response.in_progress", response))

    def added(self, item: Item) -> None:
        emit, at = self._emit, (item.id, item.index)
        emit(events.ItemEvent("response.output_item.added", item.index, item_object(item, empty=True)))
        match item.kind:
            case "message":
                part = message_part(item, empty=True)
                emit(events.ContentPartEvent("response.content_part.added", *at, part))
            case "reasoning":
                emit(events.SummaryPartEvent("response.reasoning_summary_part.added", *at, SummaryText("")))
            case "mcp_call":
                assert item.call
                arguments = text_of([item.call.arguments])
                emit(events.CallEvent("response.mcp_call.in_progress", *at))
                emit(events.ArgumentsDeltaEvent("response.mcp_call_arguments.delta", *at, arguments))
                emit(events.ArgumentsDoneEvent("response.mcp_call_arguments.done", *at, arguments))
            case "function_call":
                assert isinstance(item.call, FunctionCall)
                name, arguments = item.call.own_name, text_of([item.call.arguments])
                emit(events.ArgumentsDeltaEvent("response.function_call_arguments.delta", *at, arguments))
                done: Any = "response.function_call_arguments.done"
                emit(events.FunctionArgumentsDoneEvent(done, *at, name, arguments))
            case "mcp_approval_request" | "image_generation_call" | "compaction":
                pass
            case _:
                assert_never(item.kind)

    def delta(self, kind: Prose, item: Item, text: str) -> None:
        delta: Any = LongText([text]) if len(text) > PIECE_SIZE else text
        if kind == "reasoning":
            name: Any = "response.reasoning_summary_text.delta"
            self._emit(events.SummaryDeltaEvent(name, item.id, item.index, delta))
        elif item.message_kind.refusal:
            self._emit(events.RefusalDeltaEvent("response.refusal.delta", item.id, item.index, delta))
        else:
            self._emit(events.TextDeltaEvent("response.output_text.delta", item.id, item.index, delta))

    def ending(self, end: End) -> None:
        if end.cut:
            self.renumbered(only_next=False)
        self._is_silent |= end.is_move and not self._habits.needs_failure

    def renumbered(self, *, only_next: bool) -> None:
        if only_next:
            self._set_aside = self._number
        if self._starting_after == self._number or (self._starting_after > self._number and not only_next):
            self.is_lost = self._is_silent = True

    def give_up(self) -> list[Struct]:
        self._stop(_EVENTS_LOST)
        return self.render([])

    def done(self, item: Item) -> None:
        emit, at = self._emit, (item.id, item.index)
        match item.kind:
            case "message":
                self._message_done(item)
            case "reasoning":
                text = item.shown
                emit(events.SummaryDoneEvent("response.reasoning_summary_text.done", *at, text))
                emit(events.SummaryPartEvent("response.reasoning_summary_part.done", *at, SummaryText(text)))
            case "mcp_call":
                if item.status == "completed":
                    emit(events.CallEvent("response.mcp_call.completed", *at))
                elif item.status == "failed":
                    emit(events.CallEvent("response.mcp_call.failed", *at))
            case "mcp_approval_request" | "function_call" | "image_generation_call" | "compaction":
                pass
            case _:
                assert_never(item.kind)
        emit(events.ItemEvent("response.output_item.done", item.index, item_object(item, self._creator)))

    def _message_done(self, item: Item) -> None:
        emit, at, part = self._emit, (item.id, item.index), message_part(item)
        if isinstance(part, Refusal):
            emit(events.RefusalDoneEvent("response.refusal.done", *at, part.refusal))
        else:
            for index, annotation in enumerate(part.annotations):
                emit(events.AnnotationEvent("response.output_text.annotation.added", *at, index, annotation))
            emit(events.TextDoneEvent("response.output_text.done", *at, part.text))
        emit(events.ContentPartEvent("response.content_part.done", *at, part))

    def ended(self, end: End) -> None:
        end = self.output.end = self._habits.end_of(self.output)
        if self.is_lost and (end.is_move or end.status != "failed"):
            self._stop(_EVENTS_LOST)
        elif end.is_move and not self._habits.needs_failure:
            self._stop(end)
        elif end.status == "failed":
            if self.is_lost:
                self._number, self._is_silent = self._starting_after + 1, False
            self.failure = end
            self._fail(end)
        else:
            self._emit(events.StatusEvent(_TERMINAL[end.status], response_object(self.output, self._creator)))

    def _stop(self, end: End) -> None:
        """Ends the stream with an error alone, since the response has not failed."""
        self.failure = end
        error = events.ErrorEvent("error", end.code, end.message, stream_error(end))
        last = self._starting_after if self.is_lost else max(self._number - 1, self._starting_after)
        # The next number will be another event's. Unless the journal says so, a resume would skip that one.
        error.sequence_number = last + (self.is_lost or self._set_aside == self._number)
        self._events.append(error)

    def _fail(self, end: End) -> None:
        error, response = stream_error(end), response_object(self.output, self._creator)
        is_final = not may_be_repeated(end)
        if is_final and self._habits.repeats_server_errors:  # the one final code whose message it shows
            response.error = ResponseError(end.message, "invalid_prompt")
        if is_final and self._habits.repeats_raised_errors:
            self._emit(events.QuietErrorEvent("error", end.code, end.message))
            self._emit(events.RaisingEvent("response.failed", response, error))
        else:
            self._emit(events.ErrorEvent("error", end.code, end.message, error))
            self._emit(events.StatusEvent("response.failed", response))

    def _emit(self, event: events.StreamEvent | events.QuietErrorEvent) -> None:
        if self._is_silent:
            return
        if self._number > self._starting_after:
            event.sequence_number = self._number
            self._events.append(event)
        self._number += 1
