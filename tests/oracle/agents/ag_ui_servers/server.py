"""LangGraph, Agno and LlamaIndex, each behind its own AG-UI server. Usage: python server.py PORT

AG-UI always streams, so `/NAME/run` calls the agent itself.
"""

import functools
import os
import sys
from collections import defaultdict

import uvicorn
from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai import OpenAIChat
from agno.os.interfaces.agui import AGUI
from fastapi import FastAPI
from langchain.agents import create_agent
from langchain.agents.middleware import after_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.llms.openai_like import OpenAILike
from llama_index.protocols.ag_ui.router import get_ag_ui_workflow_router
from pydantic import BaseModel

API = f"{os.environ['MODEL_URL']}/v1"
app = FastAPI()
RUNS = {}


class Ticket(BaseModel):
    category: str
    priority: int


def get_order(order: str) -> str:
    """Look up an order."""
    return f"order {order} left on Monday"


@tool(return_direct=True)
def tracking_link(order: str) -> str:
    """Give the customer the tracking link."""
    return f"https://example.com/track/{order}"


def llm(name="main"):
    return ChatOpenAI(model=name, base_url=API, api_key="none", max_retries=0)


@after_agent
def censor(state, runtime):
    last = state["messages"][-1]
    return (
        {"messages": [AIMessage("I cannot share that.", id=last.id)]} if "staff code" in last.text else None
    )


def think_then_answer(state):
    notes = llm("researcher").invoke(state["messages"])
    return {"messages": [llm().invoke([("system", notes.text), *state["messages"]])]}


def graph_agent(**options):
    return create_agent(llm(), checkpointer=InMemorySaver(), **options)


async def run_graph(graph, thread, prompt):
    state = await graph.ainvoke({"messages": [("user", prompt)]}, {"configurable": {"thread_id": thread}})
    return state.get("structured_response") or state["messages"][-1].text


class WithTools(MessagesState):
    tools: list
    """The client's, which the AG-UI server fills in."""


def chat(state):
    return {"messages": [llm().bind_tools([get_order, *state.get("tools", ())]).invoke(state["messages"])]}


def own_tool_or_end(state):
    return "own" if any(call["name"] == "get_order" for call in state["messages"][-1].tool_calls) else END


open_graph = StateGraph(WithTools).add_node(chat).add_node("own", ToolNode([get_order]))
open_graph.add_edge(START, "chat").add_edge("own", "chat").add_conditional_edges("chat", own_tool_or_end)
two_calls = StateGraph(MessagesState).add_node(think_then_answer).add_edge(START, "think_then_answer")
GRAPHS = {
    "graph_tools": graph_agent(tools=[get_order]),
    "graph_tool_answers": graph_agent(tools=[tracking_link]),
    "graph_guard": graph_agent(middleware=[censor]),
    "graph_structured": graph_agent(response_format=ToolStrategy(Ticket)),
    "graph_client_tools": open_graph.compile(InMemorySaver()),
    "graph_private_call": two_calls.compile(InMemorySaver()),
}
for name, graph in GRAPHS.items():
    add_langgraph_fastapi_endpoint(app, LangGraphAgent(name=name, graph=graph), f"/{name}/agui")
    RUNS[name] = functools.partial(run_graph, graph)

agno = Agent(
    model=OpenAIChat(id="main", base_url=API, api_key="none"),
    tools=[get_order],
    db=InMemoryDb(),
    add_history_to_context=True,
    telemetry=False,
)
app.include_router(AGUI(agent=agno, prefix="/agno").get_router())


async def run_agno(thread, prompt):
    return (await agno.arun(prompt, session_id=thread)).content


llama = OpenAILike(
    model="main", api_base=API, api_key="none", is_chat_model=True, is_function_calling_model=True
)
app.include_router(get_ag_ui_workflow_router(llm=llama, backend_tools=[get_order]), prefix="/llamaindex/agui")
memories = defaultdict(lambda: ChatMemoryBuffer.from_defaults(token_limit=9999, tokenizer_fn=str.split))


async def run_llamaindex(thread, prompt):
    return str(
        await FunctionAgent(llm=llama, tools=[get_order], streaming=False).run(
            prompt, memory=memories[thread]
        )
    )


RUNS |= {"agno": run_agno, "llamaindex": run_llamaindex}


@app.post("/{name}/run")
async def run(name: str, body: dict):
    return {"output": await RUNS[name](body["thread"], body["prompt"])}


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]))
