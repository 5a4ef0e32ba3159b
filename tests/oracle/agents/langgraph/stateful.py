"""Graphs that remember more than their messages. Each tells its model what it remembers."""

import operator
from typing import Annotated, Literal, TypedDict

from deepagents import create_deep_agent
from deepagents.backends import StateBackend
from deepagents.middleware import SummarizationMiddleware
from handmade import chain, helper, main
from langchain.messages import SystemMessage
from langgraph.func import entrypoint
from langgraph.graph import END, START, MessagesState, StateGraph, add_messages
from langgraph.types import Command, interrupt
from pydantic import BaseModel
from shop import llm


async def knowing(facts, messages):
    return {"messages": [await main.ainvoke([SystemMessage(facts), *messages])]}


def item_in(messages):
    return messages[-1].text.split()[-1]


def count_one(counts, item):
    """It takes one item, and raises if it is given its own value."""
    return {**counts, item: counts.get(item, 0) + 1}


class Cart(MessagesState):
    cart: Annotated[list, operator.add]
    counts: Annotated[dict, count_one]
    trail: Annotated[str, lambda trail, item: f"{trail}>{item}"]
    newest: str


def add_item(state: Cart):
    item = item_in(state["messages"])
    return {"cart": [item], "counts": item, "trail": item, "newest": f"{item} after {state.get('newest')}"}


async def tell_cart(state: Cart):
    facts = f"Cart: {', '.join(state['cart'])}. {state['counts']} {state['trail']} {state['newest']}"
    return await knowing(facts, state["messages"])


cart = (
    StateGraph(Cart, input_schema=MessagesState, output_schema=MessagesState)
    .add_sequence([add_item, tell_cart])
    .add_edge(START, "add_item")
    .compile()
)


async def ask_judge(state):
    await llm("judge").ainvoke("Is it done?")
    return END


joined_cart = (
    StateGraph(Cart)
    .add_node("greet", lambda state: {})
    .add_sequence([("wait", lambda state: {}), ("wait_more", lambda state: {}), add_item])
    .add_node(tell_cart)
    .add_edge(START, "greet")
    .add_edge(START, "wait")
    .add_edge(["greet", "add_item"], "tell_cart")
    .add_conditional_edges("tell_cart", ask_judge, [END])
    .compile()
)


class Item(BaseModel):
    name: str


class Modelled(BaseModel):
    messages: Annotated[list, add_messages]
    cart: Annotated[list[Item], operator.add] = []


class Instances(MessagesState):
    """Nothing turns its items from dicts back into instances."""

    cart: Annotated[list[Item], operator.add]


async def add_instance(state):
    state = dict(state)
    new = Item(name=item_in(state["messages"]))
    names = ", ".join(item.name for item in [*state["cart"], new])
    return {"cart": [new], **await knowing(f"Cart: {names}.", state["messages"])}


modelled_cart = chain(add_instance, state=Modelled)
cart_of_instances = chain(add_instance, state=Instances)
late_cart_of_instances = chain(("greet", lambda state: {}), add_instance, state=Instances)


class Notebook(TypedDict):
    item: str
    items: Annotated[list, operator.add]
    summary: str


class Asked(MessagesState):
    item: str
    summary: str


def note(state):
    return {"items": [state["item"]], "summary": ", ".join([*state["items"], state["item"]])}


async def tell_notes(state):
    return await knowing(f"Cart: {state.get('summary')}.", state["messages"])


notebook = StateGraph(Notebook).add_node(note).add_edge(START, "note").compile(checkpointer=True)
desk = (
    StateGraph(Asked)
    .add_node("read", lambda state: {"item": item_in(state["messages"])})
    .add_node("notebook", notebook)
    .add_node(tell_notes)
    .add_edge(START, "read")
    .add_conditional_edges(
        "read", lambda state: state["messages"][-1].text[:3] == "Add", {True: "notebook", False: "tell_notes"}
    )
    .add_edge("notebook", "tell_notes")
)
cart_in_subgraph = desk.compile()
cart_in_nested_subgraph = chain(("desk", desk.compile()))


async def reception(state) -> Command[Literal["adviser"]]:
    return Command(update={"messages": [await helper.ainvoke(state["messages"])]}, goto="adviser")


async def adviser(state) -> Command[Literal["human"]]:
    return Command(update=await knowing("You advise.", state["messages"]), goto="human")


def human(state) -> Command[Literal["adviser"]]:
    said = interrupt("Ready for user input.")
    return Command(update={"messages": [{"role": "human", "content": said}]}, goto="adviser")


past_reception = (
    StateGraph(MessagesState)
    .add_node(reception)
    .add_node(adviser)
    .add_node(human)
    .add_edge(START, "reception")
    .compile()
)


@entrypoint()
async def saving(state: MessagesState, *, previous=None):
    messages = add_messages(previous or [], state["messages"])
    answer = await main.ainvoke(messages)
    return entrypoint.final(value={"messages": [answer]}, save=[*messages, answer])


deep_summarised = create_deep_agent(
    main,
    middleware=[
        SummarizationMiddleware(
            llm("summariser"), backend=StateBackend(), trigger=("messages", 5), keep=("messages", 1)
        )
    ],
)
