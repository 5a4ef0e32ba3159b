"""What a Strands interrupt asks for, on any server. It has no schema, so its name and words must tell."""

from adapter.engines.toolkit import wording
from adapter.model.turn import Answer

HAND_OFF = "strands:handoff-to-user"


def is_open_question(answer: Answer) -> bool:
    """Whether a tool has asked for words and got some. To code that only tests them, any word is a yes."""
    is_tools_own = answer.pause.id.startswith("v1:tool_call:")
    has_words = answer.approve is None and bool(answer.text)
    return has_words and is_tools_own and wording.asks_for_words(answer.pause.question)
