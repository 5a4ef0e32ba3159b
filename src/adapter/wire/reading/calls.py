"""Finds, among a request's items, the outputs of the caller's own tools that may be new."""

from dataclasses import dataclass
from typing import Any

from adapter.model.ids import response_of_call


@dataclass(frozen=True, slots=True)
class SentOutput:
    """An output that is not yet read, since most belong to a resent history."""

    call_id: str
    content: Any
    param: str


class CallTracker:
    """Hears the items in their order. An answer of the agent's makes all outputs before it history."""

    def __init__(self) -> None:
        self.outputs: list[SentOutput] = []
        self.end_input = False
        """No user message has come since the last output."""
        self.after_calls = 0
        """How many of the request's items came up to the last call or answer."""
        self.last_call_id: str | None = None

    def call(self, call_id: Any, position: int) -> None:
        if type(call_id) is str and response_of_call(call_id):
            self.last_call_id = call_id
        self.after_calls = position
        # Some clients put each output right after its call. Those of an earlier response are history.
        if self.outputs and response_of_call(str(call_id)) != response_of_call(self.outputs[-1].call_id):
            self.outputs = []

    def output(self, output: SentOutput) -> None:
        if self.outputs and not self.end_input:
            self.outputs = []
        self.outputs.append(output)
        self.end_input = True
        if response_of_call(output.call_id):
            self.last_call_id = output.call_id

    def answer(self, position: int) -> None:
        self.outputs, self.after_calls = [], position

    def user_message(self) -> None:
        self.end_input = False
