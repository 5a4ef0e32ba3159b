"""A case: one agent, a conversation with it, what its models say, and what the engine makes of that."""

from dataclasses import dataclass, field

APPROVE = object()
"""As a prompt: approve every call that waits."""
REFUSE = object()
"""As a prompt: refuse them all."""


@dataclass(frozen=True)
class Typed:
    """As a prompt: the adapter is sent the words, and the engine, called directly, the decision."""

    words: str
    decision: object
    follows: bool = False
    """After the decision the engine is sent the words too, as a message of their own."""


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
    they may come before the answer, and nothing else may. No model's request may hold what `lacks` lists.
    """

    def __init__(self, prompt, outcome, *, asides=(), lacks=(), **models):
        self.prompt, self.outcome, self.asides, self.models = prompt, outcome, asides, models
        self.lacks = lacks

    @property
    def replies(self):
        return [
            reply for each in self.models.values() for reply in (each if isinstance(each, list) else [each])
        ]


@dataclass
class Case:
    name: str
    """The agent's name in its family's server."""
    turns: list[Turn]
    live: bool = field(kw_only=True)
    """With no setting, each answer that a model writes must reach a stream before that model has finished."""
    withdraws: bool = False
    """It takes back text that it has streamed, with no sign beforehand. Only the first stream fails."""
    input_key: str | None = None
    output_key: str | None = None
    instructions: str | None = None
    """Sent with each turn. Every call of the model `main` must hold them, once."""
    counted: bool = False
    """The engine reports every model call's tokens, so the response's usage must be their sum."""
    settings: dict = field(default_factory=dict)
    """What else the agent needs in the adapter's config."""

    @property
    def keys(self):
        keys = {"input_key": self.input_key, "output_key": self.output_key}
        return {name: value for name, value in keys.items() if value} | self.settings

    @property
    def breaks_off(self):
        """Whether a model fails half-way through a message. Every stream in which that happens may fail."""
        return any(reply.ending == "error" for turn in self.turns for reply in turn.replies)
