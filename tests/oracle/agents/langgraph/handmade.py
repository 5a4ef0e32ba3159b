"""Graphs that are drawn node by node, and one in the functional API."""

import operator
from typing import Annotated, Literal, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.messages import AIMessage, AnyMessage, HumanMessage, RemoveMessage, SystemMessage
from langchain.tools import tool
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, RetryPolicy, Send, interrupt
from pydantic import BaseModel
from shop import check_stock, get_order, llm, refund, search_policies

main, helper, judge = llm(), llm("helper"), llm("judge")


def chain(*nodes, state=MessagesState):
    graph = StateGraph(state).add_sequence(nodes)
    return graph.add_edge(START, next(iter(graph.nodes))).compile()


async def respond(state):
    return {"messages": [await main.ainvoke(state["messages"])]}


chatbot = chain(respond)
node_retry = (
    StateGraph(MessagesState)
    .add_node(respond, retry_policy=RetryPolicy(initial_interval=0.01, jitter=False))
    .add_edge(START, "respond")
    .compile()
)
subgraph = chain(("authorise", lambda state: {}), ("assistant", create_agent(main, [get_order])))


async def use_tools(state):
    return {"messages": [await main.bind_tools([get_order]).ainvoke(state["messages"])]}


tool_loop = (
    StateGraph(MessagesState)
    .add_node("agent", use_tools)
    .add_node("tools", ToolNode([get_order]))
    .add_edge(START, "agent")
    .add_conditional_edges("agent", tools_condition)
    .add_edge("tools", "agent")
    .compile()
)


class Appended(TypedDict):
    """The server cannot replace or remove a message of this state."""

    messages: Annotated[list, operator.add]


async def ask_warehouse(state):
    return {"messages": [await main.bind_tools([check_stock]).ainvoke(state["messages"])]}


async def environment(state):
    return {"messages": [await check_stock.ainvoke(each) for each in state["messages"][-1].tool_calls]}


appending = (
    StateGraph(Appended)
    .add_node(ask_warehouse)
    .add_node(environment)
    .add_edge(START, "ask_warehouse")
    .add_conditional_edges("ask_warehouse", tools_condition, {"tools": "environment", END: END})
    .add_edge("environment", "ask_warehouse")
    .compile()
)
clerk = create_agent(main, [refund], middleware=[HumanInTheLoopMiddleware({"refund": True})])
subgraph_approvals = chain(("clerk", clerk))
finder, digger = create_agent(main, [get_order]), create_agent(helper, [get_order])


async def relay(state):
    return {
        "messages": [{"role": "assistant", "content": (await finder.ainvoke(state))["messages"][-1].text}]
    }


async def dig(state):
    return {"notes": (await digger.ainvoke({"messages": state["messages"]}))["messages"][-1].text}


async def critique(state):
    return {"messages": [HumanMessage((await judge.ainvoke(state["messages"][-1].text)).text)]}


async def name_thread(state):
    await helper.ainvoke(state["messages"])


wrapped_agent = chain(relay)
titled = chain(respond, name_thread)
reflection = (
    StateGraph(MessagesState)
    .add_node(respond)
    .add_node(critique)
    .add_edge(START, "respond")
    .add_conditional_edges(
        "respond", lambda state: len(state["messages"]) > 2, {True: END, False: "critique"}
    )
    .add_edge("critique", "respond")
    .compile()
)


def cite(state):
    last = state["messages"][-1]
    return {"messages": [AIMessage(f"{last.text} Source: policy 4.", id=last.id)]}


def mask(state):
    last = state["messages"][-1]
    return {"messages": [AIMessage(last.text.replace("4111 1111", "[card]"), id=last.id)]}


answer_extended = chain(respond, cite)
answer_edited = chain(respond, mask)


def rewriting_with(rewriter):
    async def answer(state):
        query = await rewriter.ainvoke(f"Make this a search query: {state['messages'][-1].text}")
        found = SystemMessage(await search_policies.ainvoke(query.text))
        return {"messages": [await main.ainvoke([found, *state["messages"]])]}

    return chain(answer)


private_call = rewriting_with(helper)
private_call_in_one_branch = (
    StateGraph(MessagesState)
    .add_node("search", private_call.builder.nodes["answer"].runnable)
    .add_node(respond)
    .add_conditional_edges(
        START, lambda state: "?" in state["messages"][-1].text, {True: "search", False: "respond"}
    )
    .compile()
)
private_call_tagged = rewriting_with(helper.with_config(tags=["nostream"]))


class Route(BaseModel):
    desk: Literal["sales", "repairs"]


async def route(state) -> Command[Literal["sales", "repairs"]]:
    return Command(goto=(await helper.with_structured_output(Route).ainvoke(state["messages"])).desk)


router = (
    StateGraph(MessagesState)
    .add_node(route)
    .add_node("sales", respond)
    .add_node("repairs", respond)
    .add_edge(START, "route")
    .add_edge("sales", END)
    .add_edge("repairs", END)
    .compile()
)


class Noted(MessagesState):
    notes: str


async def plan(state):
    return {"notes": (await helper.ainvoke(state["messages"])).text}


async def follow_notes(state):
    return {"messages": [await main.ainvoke([SystemMessage(state.get("notes", "")), *state["messages"]])]}


async def summarise(state):
    summary = await helper.ainvoke([*state["messages"], HumanMessage("Sum up our conversation.")])
    return {"notes": summary.text, "messages": [RemoveMessage(id=m.id) for m in state["messages"][:-2]]}


planner = chain(plan, follow_notes, state=Noted)
private_subgraph = chain(dig, follow_notes, state=Noted)
summary_node = (
    StateGraph(Noted)
    .add_node(follow_notes)
    .add_node(summarise)
    .add_edge(START, "follow_notes")
    .add_conditional_edges(
        "follow_notes", lambda state: "summarise" if len(state["messages"]) > 3 else END, ["summarise", END]
    )
    .compile()
)


def shorten(state):
    if len(state["messages"]) > 2:
        return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:-1]]}
    return {}


async def condense(state):
    summary = await helper.ainvoke(
        [each for each in state["messages"] if each.type == "ai"] or "Nothing yet."
    )
    return {"notes": summary.text, "messages": [RemoveMessage(id=m.id) for m in state["messages"][:-2]]}


def look_up(state):
    return {"notes": f"Searched for <{state['messages'][-1].text}>"}


first_node_trims = chain(("aufraeumen", shorten), respond)
first_node_summarises = chain(("step_1", condense), follow_notes, state=Noted)
first_node_retrieves = chain(("trim", look_up), follow_notes, state=Noted)
appending_instructed = chain(respond, state=Appended)


async def search_or_respond(state):
    return {"messages": [await main.bind_tools([search_policies]).ainvoke(state["messages"])]}


async def grade(state) -> Literal["respond", "search_or_respond"]:
    verdict = await judge.ainvoke(f"Is this relevant? {state['messages'][-1].text}")
    return "respond" if verdict.text.startswith("Relevant") else "search_or_respond"


agentic_rag = (
    StateGraph(MessagesState)
    .add_node(search_or_respond)
    .add_node("retrieve", ToolNode([search_policies]))
    .add_node(respond)
    .add_edge(START, "search_or_respond")
    .add_conditional_edges("search_or_respond", tools_condition, {"tools": "retrieve", END: END})
    .add_conditional_edges("retrieve", grade)
    .add_edge("respond", END)
    .compile()
)


def ask_dates(state):
    dates = interrupt({"question": "Which dates?", "fields": ["start", "end"]})
    return {"messages": [AIMessage(f"Booked from {dates['start']} to {dates['end']}.")]}


def confirm(state) -> Command[Literal["respond", "__end__"]]:
    return Command(goto="respond" if interrupt({"question": "Close the account?"}) is True else END)


form = chain(ask_dates)
confirmation = (
    StateGraph(MessagesState).add_node(confirm).add_node(respond).add_edge(START, "confirm").compile()
)


@task
async def outline(messages):
    return (await helper.ainvoke(messages)).text


@task
async def write(notes, messages):
    return await main.ainvoke([SystemMessage(notes), *messages])


@entrypoint()
async def functional(state: MessagesState):
    return {"messages": [await write(await outline(state["messages"]), state["messages"])]}


@entrypoint()
async def functional_text(inputs: dict):
    return (await main.ainvoke(inputs["topic"])).text


@entrypoint()
async def functional_list(messages: list[AnyMessage]):
    return [*messages, await write(await outline(messages), messages)]


@entrypoint()
async def functional_string(topic: str):
    return {"text": (await write("", [HumanMessage(topic)])).text, "topic": topic}


async def think_aloud(state):
    return {"messages": [await helper.ainvoke(state["messages"])]}


async def moderate(state):
    if "UNSAFE" in (await judge.ainvoke(state["messages"][-1].text)).text:
        return {"messages": [AIMessage("I cannot share that.", id=state["messages"][-1].id)]}
    return {}


async def pick_desk(state):
    route = await helper.with_structured_output(Route).ainvoke(state["messages"])
    return {"messages": [await main.ainvoke([SystemMessage(route.desk), *state["messages"]])]}


async def answer_then_remember(state):
    answer = await main.ainvoke(state["messages"])
    await helper.ainvoke([*state["messages"], answer])
    return {"messages": [answer]}


def review_draft(state):
    draft = state["messages"][-1]
    return {"messages": [AIMessage(interrupt({"question": "Any changes?"})["text"], id=draft.id)]}


@tool
def send_email(to: str) -> str:
    """Send an email, once a person has checked the address."""
    return f"sent to {interrupt({'to': to})['to']}"


planner_in_messages = chain(("plan", think_aloud), respond)
moderated = chain(respond, moderate)
moderated_subgraph = chain(("assistant", finder), moderate)
routed_in_node = chain(pick_desk)
private_call_last = chain(answer_then_remember)
draft_edited = chain(respond, review_draft)
tool_asks = create_agent(main, [send_email])
subgraph_raises = chain(("assistant", create_agent(main, [check_stock])))
titled_in_parallel = (
    StateGraph(MessagesState)
    .add_node(respond)
    .add_node(name_thread)
    .add_edge(START, "respond")
    .add_edge(START, "name_thread")
    .compile()
)


class Triaged(MessagesState):
    structured_response: Route


classified = chain(("classify", create_agent(helper, response_format=Route)), respond, state=Triaged)


# Graphs with no `messages`


class Question(TypedDict):
    question: str
    context: str
    answer: str


async def retrieve(state):
    return {"context": await search_policies.ainvoke(state["question"])}


async def generate(state):
    return {"answer": (await main.ainvoke(f"{state['context']} Question: {state['question']}")).text}


rag = chain(retrieve, generate, state=Question)
no_model = chain(
    ("count", lambda state: {"answer": f"{len(state['question'].split())} words"}), state=Question
)


class Essay(TypedDict):
    topic: str
    sections: Annotated[list, operator.add]
    feedback: str
    text: str


async def write_section(state):
    return {"sections": [(await helper.ainvoke(f"The {state['side']} of {state['topic']}")).text]}


async def combine(state):
    return {"text": (await main.ainvoke("Combine: " + " ".join(state["sections"]))).text}


def fan_out(state):
    return [Send("write_section", {"topic": state["topic"], "side": side}) for side in ("good", "bad")]


map_reduce = (
    StateGraph(Essay)
    .add_sequence([write_section, combine])
    .add_conditional_edges(START, fan_out, ["write_section"])
    .compile()
)


async def draft(state):
    return {"text": (await main.ainvoke(f"A slogan for {state['topic']}. {state.get('feedback', '')}")).text}


async def evaluate(state):
    return {"feedback": (await judge.ainvoke(state["text"])).text}


evaluator_optimizer = (
    StateGraph(Essay)
    .add_sequence([draft, evaluate])
    .add_edge(START, "draft")
    .add_conditional_edges(
        "evaluate", lambda state: state["feedback"] == "Good.", {True: END, False: "draft"}
    )
    .compile()
)
