"""What is kept of a thread between runs: what a server expects of its client, and where the thread is."""

import copy
from typing import Any

import jsonpatch
import jsonpointer
import msgspec
import structlog

KEPT_SEALS = 32


class Seal(msgspec.Struct, omit_defaults=True):
    """The opaque values that go back with one tool call. Models refuse to go on without theirs."""

    call: str | None = None
    result: str | None = None
    reasoning: list[dict[str, Any]] = []
    """The signed reasoning messages that led to the call."""


class Memory(msgspec.Struct, omit_defaults=True):
    state: Any = None
    seals: dict[str, Seal] = {}
    """By tool call id."""
    last_message_id: str | None = None
    server: str | None = None
    """The name of its dialect. None if the thread has had no run, or its memo is of format 0003."""
    thread: str | None = None
    """The server's thread, if that is kept although it is no session."""
    seen: int = 0
    """How many messages the history has once that thread's last turn is in it."""
    waits: bool = False
    """The last run stopped for a person or for the caller's tools."""
    users_turn: str | None = None
    """The interrupt at which the thread waits for the next message."""
    shares_user: bool = False
    """The session was made with no `user_id`, and Agno lets no named user into such a one."""

    @classmethod
    def recall(cls, memo: Any, variables: dict[str, Any]) -> "Memory":
        """The last run's memory, with this turn's vars laid over its state."""
        memory = msgspec.convert(memo or {}, cls)
        if isinstance(memory.state, dict):
            memory.state = {**memory.state, **variables}
        elif variables or memory.state is None:
            memory.state = variables
        memory.state = copy.deepcopy(memory.state)  # patches change it in place
        return memory

    def patch(self, operations: Any) -> None:
        try:
            self.state = jsonpatch.JsonPatch(operations).apply(self.state, in_place=True)
        except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError) as error:
            # As in AG-UI's own clients, the answer stands and the next snapshot mends the state.
            structlog.get_logger().warning("state_patch_skipped", cause=type(error).__name__)

    def forget_copy_of(self, transcript: list[Any]) -> None:
        """Drops LangGraph's copy of the messages from the state, or the memo would grow with the thread."""
        match self.state:
            case {"messages": list(entries), **rest} if _ids(entries) & _ids(transcript):
                self.state = rest

    def seal(self, call_id: str) -> Seal:
        return self.seals.setdefault(call_id, Seal())

    def memo(self, variables: dict[str, Any], **changes: Any) -> Any:
        """The memo, without the vars, so that one which the caller has since cleared does not come back."""
        state = self.state
        if isinstance(state, dict):
            state = {key: value for key, value in state.items() if key not in variables} or None
        seals = {
            call_id: seal if self.waits else Seal(seal.call, seal.result)
            for call_id, seal in list(self.seals.items())[-KEPT_SEALS:]
        }
        return msgspec.to_builtins(msgspec.structs.replace(self, state=state, seals=seals, **changes))


def _ids(messages: list[Any]) -> set[str]:
    return {str(message["id"]) for message in messages if isinstance(message, dict) and "id" in message}
