"""An OpenAI Agents SDK program that approves everything. Usage: python approve.py BASE_URL KEY MODEL

It prints one JSON line for each way of running: what it was asked, and the final output.
"""

import asyncio
import json
import sys

from agents import Agent, HostedMCPTool, OpenAIResponsesModel, Runner, set_tracing_disabled
from openai import AsyncOpenAI


async def run(agent, given, streamed):
    if not streamed:
        return await Runner.run(agent, given)
    result = Runner.run_streamed(agent, given)
    async for _ in result.stream_events():
        pass
    return result


async def main(base_url, key, model):
    set_tracing_disabled(True)
    # The SDK accepts an approval request only from a server label that one of the agent's tools has.
    server = {"type": "mcp", "server_label": model, "server_url": base_url, "require_approval": "always"}
    agent = Agent(
        name="caller",
        instructions="Be brief.",
        model=OpenAIResponsesModel(model, AsyncOpenAI(base_url=base_url, api_key=key)),
        tools=[HostedMCPTool(tool_config=server)],
    )
    for streamed in (False, True):
        paused = await run(agent, "pause", streamed)
        state = paused.to_state()
        for request in paused.interruptions:
            state.approve(request)
        asked = [json.loads(request.arguments) for request in paused.interruptions]
        print(json.dumps({"asked": asked, "output": (await run(agent, state, streamed)).final_output}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
