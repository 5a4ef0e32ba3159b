"""The settings of an A2A agent."""

from typing import Literal

from adapter.config.agent import AgentSettings
from adapter.config.checks import check_url
from adapter.engines.toolkit.agentcore_session import refuse_fixed_session


class A2ASettings(AgentSettings, frozen=True, kw_only=True):
    card_url: str | None = None
    working_text: Literal["hidden", "reasoning", "answer"] = "hidden"
    replay: bool | None = None
    """By default, on for a server that is known to keep no memory."""
    check_session: bool | None = None
    """By default, on wherever there is a session."""
    text_on_interrupt: Literal["resume", "refuse"] | None = None
    approve_with: str | bool = "y"
    refuse_with: str | bool = ""
    """For Strands. Empty text is false, which "n" is not, and has `lower`, which False has not."""
    shared_user: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        refuse_fixed_session(self)
        if self.card_url is not None:
            check_url("card_url", self.card_url)
        if self.replay and self.check_session:
            raise ValueError("`check_session` has no session to check with `replay = true`")
        if self.approve_with == self.refuse_with:
            raise ValueError("`approve_with` and `refuse_with` must differ")
