"""Matches a request's tool outputs with the calls that wait in a thread. All are answered together, once."""

from adapter.model.errors import ApiError
from adapter.model.events import FunctionCall
from adapter.model.ids import response_of_call
from adapter.model.request import Caller, CallOutput, TurnRequest
from adapter.store.queries import responses, threads
from adapter.store.records import RUNNING, ResponseRef, Thread
from adapter.store.sql import Transaction


def asker(tx: Transaction, request: TurnRequest) -> ResponseRef | None:
    """The response whose calls the request answers. None if it has no outputs but old ones."""
    if not request.outputs:
        return None
    place = maker_of(tx, request.outputs[-1].call_id, request.caller)
    if request.outputs_end_input:
        if place is None:
            raise not_waiting(request.outputs[-1])
        return place
    thread = place and threads.get(tx, place.thread_id)
    # Before a user message, an output may be one that an earlier request brought.
    return place if thread and request.outputs[-1].call_id in waiting(thread) else None


def maker_of(tx: Transaction, call_id: str, caller: Caller) -> ResponseRef | None:
    """The response that made a call, if it is the caller's own."""
    response_id = response_of_call(call_id)
    return responses.readable(tx, response_id, caller) if response_id else None


def waiting(thread: Thread) -> dict[str, FunctionCall]:
    state = thread.engine_state
    return {} if state.calls_taken or thread.status == RUNNING else state.calls


def check(calls: dict[str, FunctionCall], request: TurnRequest) -> None:
    answered: set[str] = set()
    for output in request.outputs:
        if output.call_id not in calls:
            raise not_waiting(output)
        if output.call_id in answered:
            raise _invalid(f"The function call {output.call_id} has two outputs. Send one for each.")
        answered.add(output.call_id)
    if missing := next((call_id for call_id in calls if call_id not in answered), None):
        raise _invalid(f"No tool output found for function call {missing}.")


def not_waiting(output: CallOutput) -> ApiError:
    """The error for an output with no call. It opens with OpenAI's sentence, which some clients look for."""
    return _invalid(
        f"No tool call found for function call output with call_id {output.call_id[:64]}. "
        "It is unknown, already answered, or overtaken by a later turn."
    )


def _invalid(message: str) -> ApiError:
    return ApiError(400, "invalid_tool_output", message, "input")
