"""Graphs behind ag-ui-langgraph."""

from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, after_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from langgraph_swarm import create_handoff_tool, create_swarm
from shop import API, Ticket, get_order, refund


def llm(name="main"):
    return ChatOpenAI(model=name, base_url=API, api_key="none", max_retries=0)


def agent(model="main", **options):
    return create_agent(llm(model), **options)


@tool(return_direct=True)
def tracking_link(order: str) -> str:
    """Give the customer the tracking link."""
    return f"https://example.com/track/{order}"


@tool("refund")
def refund_if_allowed(order: str) -> str:
    """Pay an order back."""
    return refund(order) if interrupt(f"Shall I refund order {order}?") else "not allowed"


@tool
async def research(question: str) -> str:
    """Ask the researcher."""
    return (await agent("researcher").ainvoke({"messages": [("user", question)]}))["messages"][-1].text


@after_agent
def censor(state, runtime):
    last = state["messages"][-1]
    return (
        {"messages": [AIMessage("I cannot share that.", id=last.id)]} if "staff code" in last.text else None
    )


def think_then_answer(state):
    notes = llm("researcher").invoke(state["messages"])
    return {"messages": [llm().invoke([("system", notes.text), *state["messages"]])]}


def ask_colour(state):
    return {"messages": [AIMessage(f"You chose {interrupt('Which colour?')}.")]}


def one_node(node):
    return StateGraph(MessagesState).add_node(node).add_edge(START, node.__name__).compile()


class WithTools(MessagesState):
    tools: list
    """The client's, which the AG-UI server fills in."""


def chat(state):
    return {"messages": [llm().bind_tools([get_order, *state.get("tools", ())]).invoke(state["messages"])]}


def own_tool_or_end(state):
    return "own" if any(call["name"] == "get_order" for call in state["messages"][-1].tool_calls) else END


open_graph = StateGraph(WithTools).add_node(chat).add_node("own", ToolNode([get_order]))
open_graph.add_edge(START, "chat").add_edge("own", "chat").add_conditional_edges("chat", own_tool_or_end)
reviewed = agent(tools=[refund], middleware=[HumanInTheLoopMiddleware({"refund": True})])
swarm = create_swarm(
    [agent(name="main", tools=[create_handoff_tool(agent_name="billing")]), agent("billing", name="billing")],
    default_active_agent="main",
)


def served(compiled, **options):
    def add(app):
        graph, waiting = compiled.copy({"checkpointer": InMemorySaver()}), {}
        add_langgraph_fastapi_endpoint(app, LangGraphAgent(name="shop", graph=graph, **options), "/agui")

        async def run(thread, said):
            config, given = {"configurable": {"thread_id": thread}}, {"messages": [("user", said)]}
            if interrupts := waiting.get(thread):
                given = Command(resume={each.id: resume_value(each, said) for each in interrupts})
            elif said is True:
                given = None
            state = await graph.ainvoke(given, config)
            waiting[thread] = state.get("__interrupt__", ())
            if waiting[thread] or (await graph.aget_state(config)).next:
                return {"waiting": sum(len(actions(each)) or 1 for each in waiting[thread]) or 1}
            return {"output": state.get("structured_response") or state["messages"][-1].text}

        return run

    return add


def actions(pause):
    return pause.value["action_requests"] if isinstance(pause.value, dict) else ()


def resume_value(pause, said):
    decisions = [{"type": "approve" if said else "reject"} for _ in actions(pause)]
    return {"decisions": decisions} if decisions else said


AGENTS = {
    "graph_tools": served(agent(tools=[get_order])),
    "graph_tool_answers": served(agent(tools=[tracking_link])),
    "graph_guard": served(agent(middleware=[censor])),
    "graph_structured": served(agent(response_format=ToolStrategy(Ticket))),
    "graph_client_tools": served(open_graph.compile()),
    "graph_private_call": served(one_node(think_then_answer)),
    "graph_delegation": served(agent(tools=[research])),
    "graph_handoff": served(swarm.compile()),
    "graph_approvals": served(reviewed),
    "graph_approvals_as_outcome": served(reviewed, enable_legacy_on_interrupt_event=False),
    "graph_interrupts": served(agent(tools=[refund_if_allowed])),
    "graph_question": served(one_node(ask_colour)),
    "graph_breakpoint": served(agent(tools=[refund], interrupt_before=["tools"])),
}
