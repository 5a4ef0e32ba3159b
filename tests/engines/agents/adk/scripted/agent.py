"""Scripted ADK agent: no model, no keys.

The first word of the last user message picks the script: tool, think, fail,
blocked, pause, slow [seconds], unicode, static. Anything else reports what
the model saw.
"""

import asyncio
import json

from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.tools import FunctionTool, ToolContext
from google.genai.types import Content, FunctionCall, GenerateContentResponseUsageMetadata, Part

USAGE = GenerateContentResponseUsageMetadata(
    prompt_token_count=11, candidates_token_count=7, total_token_count=18
)


def reply(*parts, **fields):
    return LlmResponse(content=Content(role="model", parts=list(parts)), **fields)


def label(part):
    if part.text:
        return part.text[:12]
    if media := part.inline_data or part.file_data:
        return media.mime_type
    return "call" if part.function_call else "result"


class Script(BaseLlm):
    """Like ADK's own model classes, it streams partial replies and then the whole reply."""

    model: str = "script"

    async def generate_content_async(self, llm_request, stream=False):
        contents = llm_request.contents
        texts = [c.parts[0].text for c in contents if c.role == "user" and c.parts[0].text]
        word, _, rest = (texts[-1] if texts else "").partition(" ")
        thoughts = []
        if result := contents[-1].parts[-1].function_response:
            steps = ["Result: ", json.dumps(result.response)]
        elif word in ("tool", "pause"):
            name, args = ("weather", {"city": "Oslo"}) if word == "tool" else ("refund", {"amount": 5})
            yield reply(Part(function_call=FunctionCall(name=name, args=args)), usage_metadata=USAGE)
            return
        elif word == "blocked":
            yield LlmResponse(error_code="SAFETY", error_message="scripted block")
            return
        elif word == "think":
            thoughts, steps = [Part(text="Let me think.", thought=True)], ["42"]
        elif word == "fail":
            steps = ["Starting ", None]
        elif word == "slow":
            steps = ["tick ", int(rest) if rest.isdigit() else 6, "tock"]
        elif word == "unicode":
            steps = ["a\u2028b\u0085c"]
        elif word == "static":
            stream, steps = False, ["sent in one piece"]
        else:
            seen = {
                "history": [f"{c.role}:{label(p)}" for c in contents for p in c.parts],
                "instruction": llm_request.config.system_instruction.split("\n")[0],
            }
            steps = ["saw ", json.dumps(seen)]

        if stream and thoughts:
            yield reply(*thoughts, partial=True)
        for step in steps:
            if step is None:
                raise RuntimeError("scripted failure")
            if isinstance(step, int):
                await asyncio.sleep(step)
            elif stream:
                yield reply(Part(text=step), partial=True)
        whole = "".join(step for step in steps if isinstance(step, str))
        yield reply(*thoughts, Part(text=whole), partial=False, finish_reason="STOP", usage_metadata=USAGE)


def weather(city: str, tool_context: ToolContext) -> str:
    """Report the weather."""
    return f"sunny in {city} (tenant={tool_context.state.get('tenant')})"


def refund(amount: int) -> str:
    """Pay money back."""
    return f"refunded {amount}"


root_agent = LlmAgent(
    name="scripted",
    model=Script(),
    instruction="tenant={tenant?} plan={user:plan?} once={temp:once?} instructions={instructions?}",
    tools=[weather, FunctionTool(refund, require_confirmation=True)],
)
