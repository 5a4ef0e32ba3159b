"""Scripted ADK agent: no model, no keys.

The first word of the last user message picks the script: tool, think, fail,
blocked, pause, ask, slow [seconds], unicode, static, inner. Anything else
reports what the model saw.
"""

import asyncio
import json

from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.tools import AgentTool, FunctionTool, ToolContext, request_input
from google.genai.types import Content, FunctionCall, GenerateContentResponseUsageMetadata, Part

USAGE = GenerateContentResponseUsageMetadata(
    prompt_token_count=11, candidates_token_count=7, total_token_count=18
)
CALLS = {
    "tool": ("weather", {"city": "Oslo"}),
    "pause": ("refund", {"amount": 5}),
    "ask": ("adk_request_input", {"message": "Which colour?"}),
    "inner": ("router", {"request": "route"}),
}


def reply(*parts, **fields):
    return LlmResponse(content=Content(role="model", parts=list(parts)), **fields)


def text(content):
    return "\n".join(part.text for part in content.parts if part.text)


def report(request):
    *earlier, last = request.contents
    return {
        "prompt": text(last),
        "history": [text(c) if c.role == "user" else f"model:{text(c)[:12]}" for c in earlier],
        "files": [part.inline_data.data.decode(errors="replace") for part in last.parts if part.inline_data],
        **json.loads(request.config.system_instruction.split("\n")[0]),
    }


def instruction(context):
    """The model sees nothing of the session but what its instruction tells it."""
    known = {
        "instructions": context.state.get("instructions"),
        "vars": context.state.get("tenant"),
        "plan": context.state.get("user:plan"),
        "extra": (context.run_config.custom_metadata or {}).get("topic"),
        "user": context.user_id,
        "session": context.session.id,
    }
    return json.dumps(known)


async def wait(seconds):
    try:
        print("slow: waiting", flush=True)
        await asyncio.sleep(seconds)
    except asyncio.CancelledError:
        print("slow: cancelled", flush=True)
        raise


class Script(BaseLlm):
    """Like ADK's own model classes, it streams partial replies and then the whole reply."""

    model: str = "script"

    async def generate_content_async(self, llm_request, stream=False):
        contents = llm_request.contents
        texts = [c.parts[0].text for c in contents if c.role == "user" and c.parts[0].text]
        word, _, rest = (texts[-1] if texts else "").partition(" ")
        thoughts = []
        if result := contents[-1].parts[-1].function_response:
            steps = ["routed"] if result.name == "router" else ["Result: ", json.dumps(result.response)]
        elif word in CALLS:
            name, args = CALLS[word]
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
        elif word == "route":
            steps = ["ROUTE=agent"]
        elif word == "static":
            stream, steps = False, ["sent in one piece"]
        else:
            steps = ["saw ", json.dumps(report(llm_request))]

        if stream and thoughts:
            yield reply(*thoughts, partial=True)
        for step in steps:
            if step is None:
                raise RuntimeError("scripted failure")
            if isinstance(step, int):
                await wait(step)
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
    instruction=instruction,
    tools=[
        weather,
        FunctionTool(refund, require_confirmation=True),
        request_input,
        AgentTool(LlmAgent(name="router", model=Script())),
    ],
)
