"""The ways in which a graph takes a caller's tools, as the docs give them, and a typed result."""

import json
import uuid

from copilotkit import CopilotKitMiddleware
from graph import Script
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolRuntime
from langgraph.types import interrupt
from pydantic import BaseModel

CALLS = {
    "locate": ("locate", {"order": "1001"}),
    "locate-other": ("locate", {"order": "1002"}),
    "stock": ("stock", {}),
    "refund": ("refund", {}),
    "order": ("Order", {"item": "lamp", "days": 2}),
}


def check_calls(messages):
    """Real models refuse a call whose result does not follow it, and a result with no call."""
    waiting = set()
    for message in messages:
        if message.type == "tool":
            waiting.remove(message.tool_call_id)
        else:
            assert not waiting, "a call has no result"
            waiting = {call["id"] for call in getattr(message, "tool_calls", ())}
    assert not waiting, "a call has no result"


class Model(Script):
    """Makes the calls that the prompt names, and otherwise reports what it saw."""

    offered: list = []
    choice: str | None = None

    def bind_tools(self, tools, tool_choice=None, **kwargs):
        names = [convert_to_openai_function(each)["name"] for each in tools]
        return Model(steps=[], offered=names, choice=tool_choice)

    async def _astream(self, messages, stop=None, run_manager=None, **kwargs):
        check_calls(messages)
        last = messages[-1]
        calls = [CALLS[word] for word in last.text.split() if word in CALLS and last.type == "human"]
        chunks = [
            {"index": n, "id": f"call_{uuid.uuid4().hex}", "name": name, "args": json.dumps(arguments)}
            for n, (name, arguments) in enumerate(calls)
        ]
        prompts = [each.text for each in messages if each.type == "human"]
        report = {
            "prompt": prompts[-1],
            "history": prompts[:-1],
            "results": [each.text for each in messages if each.type == "tool"],
            "offered": self.offered,
            "choice": self.choice,
        }
        steps = ["On it.", {"tool_call_chunks": chunks}] if calls else ["saw ", json.dumps(report)]
        async for chunk in Script(steps=steps)._astream(messages):
            yield chunk


model = Model(steps=[])


@tool
def stock() -> str:
    """Count the lamps."""
    return "3 lamps"


@tool
def refund() -> str:
    """Pay money back."""
    return "refunded"


copilot = create_agent(
    model, [stock, refund], middleware=[CopilotKitMiddleware(), HumanInTheLoopMiddleware({"refund": True})]
)


class State(MessagesState):
    tools: list[dict]
    tool_choice: str | None


async def agent(state: State):
    bound = model.bind_tools(state["tools"], tool_choice=state["tool_choice"]) if state["tools"] else model
    return {"messages": [await bound.ainvoke(state["messages"])]}


handwritten = StateGraph(State).add_node(agent).add_edge(START, "agent").compile()


@tool
def locate(order: str, runtime: ToolRuntime) -> str:
    """Find an order."""
    call = {"id": runtime.tool_call_id, "name": "locate", "args": {"order": order}}
    return interrupt({"type": "tool", "tool_call": call})


headless = create_agent(model, [stock, locate])


class Order(BaseModel):
    item: str
    days: int


typed = create_agent(model, [stock], response_format=ToolStrategy(Order))
