"""A graph whose test decides when it goes on. The first prompt is a folder, for its ledger and its gates.

It calls a tool, which waits for the file `tool`, and then answers, waiting half-way for the file `answer`.
If the folder has the file `ask`, the tool asks for an approval first.
"""

import asyncio
from pathlib import Path

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt

USAGE = {"input_tokens": 11, "output_tokens": 7, "total_tokens": 18}


def _append(folder, line):
    with open(Path(folder, "ledger"), "a") as ledger:
        ledger.write(f"{line}\n")


async def gate(folder, name):
    await asyncio.to_thread(_append, folder, f"at {name}")
    try:
        while not await asyncio.to_thread(Path(folder, name).exists):
            await asyncio.sleep(0.02)
    except asyncio.CancelledError:
        await asyncio.to_thread(_append, folder, "stopped")
        raise


@tool
async def fetch(folder: str) -> str:
    """Fetch the parcel."""
    if await asyncio.to_thread(Path(folder, "ask").exists) and not interrupt("Shall I?"):
        return "refused"
    await gate(folder, "tool")
    return "fetched"


class Clerk(BaseChatModel):
    @property
    def _llm_type(self):
        return "clerk"

    def _generate(self, *args, **kwargs):
        raise NotImplementedError("streaming only")

    async def _astream(self, messages, stop=None, run_manager=None, **kwargs):
        folder, *later = [each.text for each in messages if each.type == "human"]
        if later:
            await gate(folder, "later")
            yield chunk(f"You said: {later[-1]}")
        elif messages[-1].type == "human":
            yield chunk("Let me look.")
            yield chunk("", tool_calls=[{"name": "fetch", "args": {"folder": folder}, "id": "call-1"}])
        else:
            yield chunk("One ")
            yield chunk("two ")
            await gate(folder, "answer")
            yield chunk("three.")
        yield chunk("", usage_metadata=USAGE, chunk_position="last")


def chunk(text, **fields):
    return ChatGenerationChunk(message=AIMessageChunk(content=text, **fields))


async def agent(state: MessagesState):
    return {"messages": [await Clerk().ainvoke(state["messages"], stream=True)]}


builder = StateGraph(MessagesState).add_node(agent).add_node("tools", ToolNode([fetch]))
graph = (
    builder.add_edge(START, "agent")
    .add_conditional_edges("agent", tools_condition)
    .add_edge("tools", "agent")
    .compile()
)
