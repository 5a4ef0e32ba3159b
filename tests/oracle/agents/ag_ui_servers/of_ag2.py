"""Agents behind AG2's `AGUIStream`."""

import asyncio
from collections import defaultdict

from ag2 import Agent, Context, MemoryStream, tool
from ag2.ag_ui import AGUIStream
from ag2.config import OpenAIConfig
from ag2.middleware import approval_required
from shop import API, get_order, refund


def agent(*tools, name="main"):
    config = OpenAIConfig(name, api_key="none", base_url=API, streaming=True, max_retries=0)
    return Agent(name, config=config, tools=list(tools))


async def ask_colour(context: Context) -> str:
    """Ask the customer for a colour."""
    return f"the customer chose {await context.input('Which colour?')}"


class Thread:
    """AG2 asks a person in the middle of a call, so the call waits in a task."""

    def __init__(self):
        self._stream, self._outcomes, self._answer = MemoryStream(), asyncio.Queue(), None

    async def say(self, own, said):
        if self._answer:
            self._answer.set_result({True: "y", False: "n"}.get(said, said))
            self._answer = None
        else:
            self._task = asyncio.create_task(self._ask(own, said))
        return await self._outcomes.get()

    async def _ask(self, own, prompt):
        async def person(event):
            self._answer = asyncio.Future()
            self._outcomes.put_nowait({"waiting": 1})
            return await self._answer

        reply = await own.ask(prompt, stream=self._stream, hitl_hook=person)
        self._outcomes.put_nowait({"output": reply.body})


def served(own):
    def add(app):
        app.add_route("/agui", AGUIStream(own).build_asgi())
        threads = defaultdict(Thread)
        return lambda thread, said: threads[thread].say(own, said)

    return add


AGENTS = {
    "ag2_tools": served(agent(get_order)),
    "ag2_delegation": served(
        agent(agent(name="researcher").as_tool(name="research", description="Research."))
    ),
    "ag2_approvals": served(agent(tool(refund, middleware=[approval_required()]))),
    "ag2_question": served(agent(ask_colour)),
}
