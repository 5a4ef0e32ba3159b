"""Holds conversations in LiveKit Agents' text mode, with its default retries and time-outs.

A line of input is {"url", "key", "transports", "prompts"}. Each transport gets an `AgentSession` of its own,
all at once. The answer is a line with, for each transport, what each prompt led to: {"said", "errors"}.
"""

import asyncio
import contextlib
import json
import sys

from livekit.agents import Agent, AgentSession, APIError, utils
from livekit.plugins import openai

MODELS = {
    "chat": openai.LLM,
    "responses": lambda **given: openai.responses.LLM(**given, use_websocket=False),
    "websocket": lambda base_url, **given: openai.responses.LLM(**given, base_url=f"{base_url}/responses"),
}
NO_AUDIO = {"vad": None, "turn_handling": {"turn_detection": "manual"}}


async def converse(transport, url, key, prompts):
    turns = []

    def note_error(event):
        if not event.error.recoverable:
            turns[-1]["errors"].append(str(event.error.error))

    def note_item(event):
        if getattr(event.item, "role", None) == "assistant":
            turns[-1]["said"] += event.item.text_content

    model = MODELS[transport](model="a", base_url=url, api_key=key, user=transport)
    async with model, AgentSession(llm=model, **NO_AUDIO) as session:
        session.on("error", note_error)
        session.on("conversation_item_added", note_item)
        await session.start(Agent(instructions="Be brief."), record=False)
        for prompt in prompts:
            turns.append({"said": "", "errors": []})
            with contextlib.suppress(APIError):
                await session.run(user_input=prompt)
    return turns


async def run(transports, **job):
    async with asyncio.timeout(60), utils.http_context.open():
        return await asyncio.gather(*(converse(transport, **job) for transport in transports))


if __name__ == "__main__":
    print("ready", flush=True)
    for line in sys.stdin:
        print(json.dumps(asyncio.run(run(**json.loads(line)))), flush=True)
