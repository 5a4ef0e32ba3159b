"""Graphs that wait for a person, in each of the ways that the guides show."""

from typing import Annotated, Literal

from deepagents import create_deep_agent
from handmade import chain, main, respond
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.messages import AIMessage
from langchain.tools import tool
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import Command, interrupt
from pydantic import BaseModel
from shop import llm, refund


def saying(text):
    return {"messages": [AIMessage(text)]}


def asking(outcome):
    """Asks before it refunds. Any other prompt it repeats."""

    def decide(state):
        prompt = state["messages"][-1].text
        return saying(outcome() if prompt == "Refund it." else f"Heard: {prompt}")

    return chain(decide)


def deciding(agrees):
    return asking(lambda: "Refunded." if agrees() else "Kept.")


class Verdict(BaseModel):
    approved: bool
    why: str | None = None


def fill_in():
    verdict = interrupt("Shall I?", response_schema=Verdict)
    return "Refunded." if verdict.approved else f"Kept. {verdict.why or ''}".strip()


def inbox_request(**config):
    return [{"action_request": {"action": "refund", "args": {"order": "7"}}, "config": config}]


shall_i = deciding(lambda: interrupt("Shall I?"))
boolean_schema = deciding(lambda: interrupt("Shall I?", response_schema=bool))
decision_words = deciding(
    lambda: interrupt("Well?", response_schema=Literal["approve", "reject"]) != "reject"
)
offered_words = deciding(lambda: interrupt("Shall I? (yes/no)") == "yes")
inbox = deciding(
    lambda: interrupt(inbox_request(allow_accept=True, allow_ignore=True))[0]["type"] != "ignore"
)
decision_form = asking(fill_in)
string_schema = asking(lambda: "Noted: " + interrupt("Any remarks?", response_schema=str))


class Remarked(BaseModel):
    messages: Annotated[list, add_messages]
    remark: str = ""


def take_remark(state):
    if state.messages[-1].text == "Refund it.":
        return {"remark": interrupt("Any remarks?"), **saying("Noted.")}
    return saying(f"Heard {len(state.messages)} messages.")


keeps_the_value = chain(take_remark, state=Remarked)


class Votes(MessagesState):
    left: bool
    right: bool


two_at_once = (
    StateGraph(Votes)
    .add_node("ask_left", lambda state: {"left": interrupt("Left?")})
    .add_node("ask_right", lambda state: {"right": interrupt("Right?")})
    .add_node("count", lambda state: saying(f"{state['left']} {state['right']}"))
    .add_edge(START, "ask_left")
    .add_edge(START, "ask_right")
    .add_edge(["ask_left", "ask_right"], "count")
    .compile()
)


def reviewed(*decisions, **options):
    rule = {"allowed_decisions": list(decisions)} if decisions else True
    return create_agent(main, [refund], middleware=[HumanInTheLoopMiddleware({"refund": rule}, **options)])


middleware = reviewed()
per_call = reviewed(interrupt_mode="per_call")
only_edits = reviewed("edit", "respond")
only_approves = reviewed("approve")
stops_before_tools = create_agent(main, [refund], interrupt_before=["tools"])
deep_approvals = create_deep_agent(main, [refund], interrupt_on={"refund": True})
CLERK = {"name": "clerk", "description": "Refunds", "system_prompt": "Pay.", "model": llm("clerk")}
deep_subagent_approvals = create_deep_agent(
    main, subagents=[CLERK | {"tools": [refund], "interrupt_on": {"refund": True}}]
)


@tool("refund")
def refund_through_inbox(order: str) -> str:
    """Pay an order back, once a person has seen it."""
    [response] = interrupt(inbox_request(allow_accept=True, allow_edit=True, allow_respond=True))
    return {"accept": f"refunded order {order}", "response": response.get("args")}[response["type"]]


@tool("refund")
def refund_if_told(order: str) -> str:
    """Pay an order back, if an object says so."""
    return f"refunded order {order}" if interrupt({"order": order}).get("action") == "approve" else "kept"


@tool
def ask_user(question: str) -> str:
    """Ask the customer."""
    return interrupt(question)


inbox_in_tool = create_agent(main, [refund_through_inbox])
reads_an_object = create_agent(main, [refund_if_told])
model_asks = create_agent(main, [ask_user])


def chat(question):
    async def advisor(state) -> Command[Literal["human"]]:
        return Command(update=await assistant.ainvoke(state), goto="human")

    def human(state) -> Command[Literal["advisor"]]:
        return Command(
            update={"messages": [{"role": "human", "content": interrupt(question)}]}, goto="advisor"
        )

    return StateGraph(MessagesState).add_node(advisor).add_node(human).add_edge(START, "advisor").compile()


assistant = create_agent(main)
multi_turn = chat("Ready for user input.")
makes_a_message = chat("Anything else?")
gate_that_sounds_idle = chain(
    respond, ("gate", lambda state: saying("Refunded." if interrupt("Waiting for user input") else "Kept."))
)


@task
async def advise(messages):
    return await main.ainvoke(messages)


@entrypoint()
async def multi_turn_functional(state: MessagesState):
    messages = add_messages([], state["messages"])
    while True:
        messages = add_messages(messages, await advise(messages))
        messages = add_messages(messages, {"role": "user", "content": interrupt("Ready for user input.")})
