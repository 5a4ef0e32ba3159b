"""The settings of `engine = "ag-ui"`."""

import msgspec

from adapter.config.agent import AgentSettings
from adapter.engines.toolkit.agentcore_session import refuse_fixed_session


class AgUiSettings(AgentSettings, frozen=True, kw_only=True):
    replay: bool | None = None
    """By default the server's dialect decides."""

    def __post_init__(self) -> None:
        super().__post_init__()
        refuse_fixed_session(self)
        if self.instructions_via == "prompt":
            # That is the default, since common servers drop system messages. The connector does it itself,
            # as it has to know which words are the user's.
            msgspec.structs.force_setattr(self, "instructions_via", None)
