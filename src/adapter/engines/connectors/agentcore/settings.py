"""The settings of an agent on AgentCore. Its author defines both bodies, so most say what those look like."""

from typing import Annotated, Any, Literal

import msgspec

from adapter.config.agent import AgentSettings
from adapter.config.base import Seconds

FieldPath = Annotated[str, msgspec.Meta(pattern=r"^[^.]+(\.[^.]+)*$")]


class AgentCoreSettings(AgentSettings, frozen=True, kw_only=True):
    prompt_field: FieldPath = "prompt"
    user_field: FieldPath = "user_id"
    options: dict[str, Any] = {}
    """Fields of every request. A caller cannot change them."""

    yields: Literal["strands", "text"] = "strands"
    """What the entrypoint streams. Strands' strings hold its system prompt, so only "text" shows any."""
    answer_field: FieldPath | None = None

    approve_with: str | bool = "y"
    refuse_with: str | bool = "n"
    questions: frozenset[str] = frozenset()
    """The names of the interrupts that take a person's words. Words refuse any other."""

    replay: bool = True
    """On by default, since nothing tells that a session has ended, or that the agent remembers nothing."""
    idle_seconds: Seconds = 900
    lifetime_seconds: Seconds = 8 * 3600

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.replay and self.on_lost_session == "fail":
            raise ValueError('`on_lost_session = "fail"` needs `replay = false`')
        if self.approve_with == self.refuse_with:
            raise ValueError("`approve_with` and `refuse_with` must differ")
        prompt, user = f"{self.prompt_field}.", f"{self.user_field}."
        if prompt.startswith(user) or user.startswith(prompt):
            raise ValueError("`prompt_field` and `user_field` must be different fields")
