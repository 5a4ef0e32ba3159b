"""Graphs for the `/a2a` route of LangGraph's server."""

import asyncio

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from langgraph_runtime_inmem.ops import Runs
from langgraph_swarm import create_handoff_tool, create_swarm
from shop import check_stock, count_stock, get_order, llm, refund, tracking_link

_next_runs = Runs.next


async def _next_runs_sooner(wait, limit=1):
    """The development server looks for a new run only twice a second."""
    await asyncio.sleep(0.02 if wait else 0)
    async for run in _next_runs(wait=False, limit=limit):
        yield run


Runs.next = staticmethod(_next_runs_sooner)


def line(*nodes, **options):
    graph = StateGraph(MessagesState).add_sequence(nodes)
    return graph.add_edge(START, nodes[0].__name__).compile(**options)


def said(text):
    return {"messages": [{"role": "assistant", "content": text}]}


async def classify(state):
    await llm("classifier").ainvoke(state["messages"])


async def reply(state):
    return {"messages": [await llm().ainvoke(state["messages"])]}


def refund_if_true(state):
    return said("refunded order 7" if interrupt("Shall I?") else "Nothing was refunded.")


def ask_order(state):
    return said(f"You said {interrupt('Which order?')}")


def pay(state):
    return said("refunded order 7")


@tool("refund")
def refund_in_tool(order: str) -> str:
    """Pay an order back."""
    return f"refunded order {order}" if interrupt(f"Refund order {order}?") else "kept"


def reviewed(a_tool):
    return create_agent(llm(), [a_tool], middleware=[HumanInTheLoopMiddleware({a_tool.name: True})])


tools = create_agent(llm(), [get_order])
working_text = create_agent(llm(), [get_order])
inner_step = line(classify, reply)
tool_answers = create_agent(llm(), [tracking_link])
hand_off = create_swarm(
    [
        create_agent(llm("triage"), [create_handoff_tool(agent_name="billing")], name="triage"),
        create_agent(llm("billing"), name="billing"),
    ],
    default_active_agent="triage",
).compile()
approvals = reviewed(refund)
plain_interrupt = line(refund_if_true)
question = line(ask_order)
tool_asks = create_agent(llm(), [refund_in_tool])
static_breakpoint = line(pay, interrupt_before=["pay"])
stops_before_tools = create_agent(llm(), [refund], interrupt_before=["tools"])
tool_raises = create_agent(llm(), [check_stock])
tool_cancelled = create_agent(llm(), [count_stock])
approved_tool_cancelled = reviewed(count_stock)
