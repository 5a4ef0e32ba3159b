"""What Pydantic AI says of its answer in words of its own, since the protocol has none for it."""

import msgspec

from adapter.model.events import as_text

REJECTED = "pydantic_ai_model_response_rejected"
"""The custom event that follows a reply which a validator, a guard or a fallback has thrown away."""
OUTPUT_TAKEN = "Final result processed."
"""The result of the tool call whose arguments are the agent's structured output."""


def output_text(arguments: str) -> str:
    """An output that is no object, such as a list, is wrapped in one."""
    match msgspec.json.decode(arguments):
        case {"response": value, **others} if not others:
            return as_text(value)
    return arguments
