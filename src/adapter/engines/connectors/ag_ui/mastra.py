"""What Mastra's bridge tells only in `metadata`: why a run ended, and which call waits for a person."""

from collections.abc import Iterator
from typing import Any

from adapter.engines.connectors.ag_ui.shapes import Interrupt, Sent
from adapter.model.events import Event, WholeText, arguments_text


def finish_reason(sent: Sent, *, calls_wait: bool) -> Any:
    """In the words that other engines use. `calls_wait` says that the run has left calls to its client."""
    match _own_reason(sent):
        case "tripwire":
            return "content_filter"
        case "other" if not sent.usage:  # an input processor stopped the run before any model was called
            return "content_filter"
        case "tool-calls" if not calls_wait:  # the step limit came before the answer
            return "length"
        case reason:
            return reason


def withdrawal(sent: Sent) -> Iterator[Event]:
    """The bridge has sent the text that an output processor then blocked."""
    if _own_reason(sent) == "tripwire":
        yield WholeText(None, "")


def waiting_call(interrupt: Interrupt) -> tuple[str, str] | None:
    """Its name and arguments. The bridge holds the call itself back until it is answered."""
    match interrupt.metadata:
        case {"mastra": {"toolName": str(name), "args": arguments}}:
            return name, arguments_text(arguments)
    return None


def _own_reason(sent: Sent) -> Any:
    match sent.metadata:
        case {"mastra": {"finishReason": reason}}:
            return reason
    return None
