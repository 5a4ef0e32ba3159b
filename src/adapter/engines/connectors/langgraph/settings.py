"""What a LangGraph agent's table adds to every agent's."""

from typing import Literal

from adapter.config.agent import AgentSettings
from adapter.config.base import Name

MESSAGES = "messages"


class LangGraphSettings(AgentSettings, frozen=True, kw_only=True):
    nodes: frozenset[Name] | None = None
    """The only nodes whose text is the answer."""
    input_key: Name = MESSAGES
    output_key: Name = MESSAGES
    user_var: Name = "user_id"
    text_on_interrupt: Literal["resume", "refuse"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nodes is not None and not self.nodes:
            raise ValueError("`nodes` must name at least one node")

    @property
    def takes_messages(self) -> bool:
        return self.input_key == MESSAGES

    @property
    def output_field(self) -> str | None:
        """The key that holds the answer, unless that is the last of the messages."""
        return None if self.output_key == MESSAGES else self.output_key

    @property
    def needs_output_key(self) -> bool:
        """Whether the state must hold the answer. With `nodes`, what they stream is the answer."""
        return bool(self.output_field or not self.nodes)
