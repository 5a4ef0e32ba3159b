"""Scripted AG-UI agent: no model, no keys. Usage: python agent.py PORT

The first word of the last user message picks the script: tool, think, fail,
pause, slow [seconds], unicode, client (calls the first tool of the request).
Anything else reports what the model saw.
"""

import asyncio
import json
import os
import sys
import uuid
from dataclasses import dataclass, field

os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] = os.environ["PYDANTIC_AI_NO_BANNER"] = "1"

import uvicorn
from ag_ui.core import StateSnapshotEvent
from pydantic_ai import Agent, DeferredToolRequests, RunContext, ToolReturn
from pydantic_ai.models.function import DeltaThinkingPart, DeltaToolCall, FunctionModel
from pydantic_ai.ui.ag_ui import AGUIAdapter
from starlette.applications import Starlette
from starlette.routing import Route


@dataclass
class Deps:
    state: dict = field(default_factory=dict)  # the adapter fills this from the request


def text_of(part):
    content = getattr(part, "content", None) or getattr(part, "tool_name", "")
    if isinstance(content, list):
        return " ".join(item for item in content if isinstance(item, str))
    return str(content)


def call(name, args):
    return {0: DeltaToolCall(name=name, json_args=args, tool_call_id="call_" + uuid.uuid4().hex[:8])}


async def script(messages, info):
    parts = [part for message in messages for part in message.parts]
    users = [part for part in parts if part.part_kind == "user-prompt"]
    word, _, rest = text_of(users[-1]).partition(" ") if users else ("", "", "")
    if parts and parts[-1].part_kind == "tool-return":
        yield "Result: "
        yield text_of(parts[-1])
    elif word == "tool":
        yield call("weather", '{"city":')
        yield {0: DeltaToolCall(json_args='"Oslo"}')}
    elif word == "think":
        yield {0: DeltaThinkingPart(content="Let me think.")}
        yield "42"
    elif word == "fail":
        yield "Starting "
        raise RuntimeError("scripted failure")
    elif word == "pause":
        yield call("refund", '{"amount":5}')
    elif word == "client":
        yield call(next(t.name for t in info.function_tools if t.name not in ("weather", "refund")), "{}")
    elif word == "slow":
        yield "tick "
        try:
            await asyncio.sleep(int(rest) if rest.isdigit() else 6)
        except asyncio.CancelledError:
            print("slow: cancelled", flush=True)
            raise
        yield "tock"
    elif word == "unicode":
        yield "a\u2028b\u0085c"
    else:
        content = users[-1].content if users else ""
        seen = {
            "history": [f"{part.part_kind}:{text_of(part)[:12]}" for part in parts],
            "instructions": info.instructions,
            "files": [item.media_type for item in content if not isinstance(item, str)],
        }
        yield "saw "
        yield json.dumps({k: v for k, v in seen.items() if v})


agent = Agent(FunctionModel(stream_function=script), deps_type=Deps, output_type=[str, DeferredToolRequests])


@agent.instructions
def show_state(ctx: RunContext[Deps]):
    return f"state={ctx.deps.state}" if ctx.deps.state else None


@agent.tool
def weather(ctx: RunContext[Deps], city: str):
    """Report the weather and remember the city in the state."""
    snapshot = StateSnapshotEvent(snapshot={**ctx.deps.state, "city": city})
    return ToolReturn(f"sunny in {city} (tenant={ctx.deps.state.get('tenant')})", metadata=[snapshot])


@agent.tool_plain(requires_approval=True)
def refund(amount: int):
    """Pay money back."""
    return f"refunded {amount}"


async def default(request):
    return await AGUIAdapter.dispatch_request(request, agent=agent, deps=Deps())


async def opted_in(request):
    """The same agent, but it accepts system messages and reports usage."""
    return await AGUIAdapter.dispatch_request(
        request, agent=agent, deps=Deps(), manage_system_prompt="client", include_usage=True
    )


app = Starlette(
    routes=[Route("/", default, methods=["POST"]), Route("/opted-in", opted_in, methods=["POST"])]
)

if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]))
