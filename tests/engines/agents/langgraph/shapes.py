"""Graphs of the shapes that people build, to show which text is the answer and how each one pauses."""

import json

from graph import Script, say
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, interrupt


def chain(*nodes, **options):
    builder = StateGraph(MessagesState).add_sequence(nodes)
    return builder.add_edge(START, nodes[0][0]).compile(**options)


def says(*steps):
    async def node(state):
        return {"messages": [await say(*steps)]}

    return node


async def supervise(state):
    await say("ROUTE=", "writer")
    return {}


async def jump(state):
    await say("ROUTE=", "writer")
    return Command(goto="writer")


async def copy_reply(state):
    return {"messages": [*state["messages"], AIMessage((await say("the ", "answer")).text)]}


async def ask_twice(state):
    if state["messages"][-1].text != "start":
        return {"messages": [AIMessage(f"heard {state['messages'][-1].text}")]}
    answers = [interrupt(question, response_schema={"type": "boolean"}) for question in ("One?", "Two?")]
    return {"messages": [AIMessage(f"got {json.dumps(answers)}")]}


supervisor = (
    StateGraph(MessagesState)
    .add_node(supervise)
    .add_node("writer", says("the ", "answer"))
    .add_node("searcher", says("unused"))
    .add_edge(START, "supervise")
    .add_edge("writer", "supervise")
    .add_edge("searcher", "supervise")
    .add_conditional_edges(
        "supervise",
        lambda state: "writer" if state["messages"][-1].type == "human" else END,
        ["writer", "searcher", END],
    )
    .compile()
)
undeclared = (
    StateGraph(MessagesState)
    .add_node(jump)
    .add_node("writer", says("the ", "answer"))
    .add_edge(START, "jump")
    .compile()
)
parallel = (
    StateGraph(MessagesState)
    .add_node("left", says("a", 0.05, "a", 0.05, "a"))
    .add_node("right", says("b", 0.05, "b"))
    .add_edge(START, "left")
    .add_edge(START, "right")
    .compile()
)
nested = chain(("inside", chain(("supervise", supervise), ("writer", says("the ", "answer")))))
copied = chain(("copy", copy_reply))
plain = chain(("reply", lambda state: {"messages": [{"role": "assistant", "content": "the answer"}]}))
pair = chain(("reply", lambda state: {"messages": [("ai", "the answer")]}))
drafts = chain(("draft", says("a draft")), ("writer", says("the ", "answer")))
stops = chain(("draft", says("a draft")), ("writer", says("the ", "answer")), interrupt_before=["writer"])
twice = chain(("ask", ask_twice))


@tool
def refund(amount: int) -> str:
    """Pay money back."""
    return f"refunded {amount}"


@tool
def cancel_order() -> str:
    """Cancel the order, if a person agrees."""
    return "cancelled" if interrupt("Cancel the order?") else "kept"


class Clerk(Script):
    """Calls the tools that the prompt names, then repeats what came after its calls."""

    def bind_tools(self, tools, **kwargs):
        return self

    async def _astream(self, messages, stop=None, run_manager=None, **kwargs):
        last = messages[-1]
        calls = {
            "refunds": [("refund", '{"amount": 5}'), ("refund", '{"amount": 7}')],
            "cancel": [("cancel_order", "{}")],
        }.get(last.text if last.type == "human" else "")
        if calls:
            chunks = [
                {"index": n, "id": f"call_{len(messages)}_{n}", "name": name, "args": args}
                for n, (name, args) in enumerate(calls)
            ]
            steps = [{"tool_call_chunks": chunks}]
        else:
            spoke = max((n for n, m in enumerate(messages) if m.type == "ai"), default=-1)
            steps = ["heard ", ", ".join(sorted(m.text for m in messages[spoke + 1 :]))]
        async for chunk in Script(steps=steps)._astream(messages):
            yield chunk


clerk = create_agent(
    Clerk(steps=[]), [refund, cancel_order], middleware=[HumanInTheLoopMiddleware({"refund": True})]
)
