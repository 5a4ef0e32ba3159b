"""A case: one agent, a conversation with it, what its models say, and what the engine makes of that."""

from dataclasses import dataclass, field

APPROVE = object()
"""As a prompt: approve every call that waits."""


@dataclass(frozen=True)
class Cut:
    """An answer that a token limit or a filter cut off."""

    text: str
    reason: str


@dataclass(frozen=True)
class Paused:
    requests: int = 1


@dataclass(frozen=True)
class Failed:
    pass


@dataclass(frozen=True)
class Cancelled:
    """The caller cancels once a tool has called the scripted model's `/stall`."""


class Turn:
    """`outcome` is text, a dict for a structured result, or one of the classes above.

    Each further keyword names a model. A list is its replies in this turn, and all must be asked for. One
    reply by itself serves any number of calls. `asides` are words that the agent says on its way and keeps:
    they may come before the answer, and nothing else may.
    """

    def __init__(self, prompt, outcome, *, asides=(), **models):
        self.prompt, self.outcome, self.asides, self.models = prompt, outcome, asides, models


@dataclass
class Case:
    name: str
    """The agent's name in its family's server."""
    turns: list[Turn]
    live: bool = field(kw_only=True)
    """With no setting, each answer that a model writes must reach a stream before that model has finished."""
    withdraws: bool = False
    """It takes back text that it has streamed, with no sign beforehand. Streams need `answer = "final"`."""
    input_key: str | None = None
    output_key: str | None = None
    instructions: str | None = None
    """Sent with each turn. Every call of the model `main` must hold them, once."""
    counted: bool = False
    """The engine reports every model call's tokens, so the response's usage must be their sum."""

    @property
    def keys(self):
        keys = {"input_key": self.input_key, "output_key": self.output_key}
        return {name: value for name, value in keys.items() if value}
