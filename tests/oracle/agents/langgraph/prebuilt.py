"""Agents from LangChain's `create_agent`, its middleware, and the libraries on top of it."""

import asyncio

from copilotkit import CopilotKitMiddleware
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents import middleware as stock
from langchain.agents.middleware import after_agent, after_model, before_agent, before_model
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain.messages import AIMessage, RemoveMessage
from langchain.tools import tool
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.prebuilt import create_react_agent
from langgraph_supervisor import create_supervisor
from langgraph_supervisor.handoff import create_forward_message_tool
from langgraph_swarm import create_handoff_tool, create_swarm
from shop import Ticket, check_stock, count_stock, get_order, llm, refund, tracking_link


class OpenTicket(Ticket):
    """A ticket with a field that the model may leave out."""

    status: str = "open"


@tool
async def check_stock_slowly(item: str) -> str:
    """Ask the warehouse, which fails only after the calls beside this one have ended."""
    await asyncio.sleep(1)
    return await check_stock.ainvoke(item)


def agent_with(*middleware, **options):
    return create_agent(llm(), [get_order, refund], middleware=middleware, **options)


tools = agent_with(system_prompt="You answer for a lamp shop.")
tool_raises = tool_cancelled = create_agent(llm(), [check_stock, count_stock])
one_tool_raises = create_agent(llm(), [check_stock, check_stock_slowly, get_order])
recursion_limit = agent_with().with_config(recursion_limit=3)
return_direct = create_agent(llm(), [get_order, tracking_link])
cut_off = filtered = agent_with()
refusal = create_agent(llm(disable_streaming=True))  # ChatOpenAI drops a refusal that is streamed
copilot = agent_with(CopilotKitMiddleware())
structured_by_tool = agent_with(response_format=ToolStrategy(Ticket))
structured_with_default = agent_with(response_format=ProviderStrategy(OpenTicket))
structured_by_provider = agent_with(response_format=ProviderStrategy(Ticket))

approvals = agent_with(stock.HumanInTheLoopMiddleware({"refund": True}))
summarised = agent_with(
    stock.SummarizationMiddleware(llm("summariser"), trigger=("messages", 4), keep=("messages", 2))
)
redacted = agent_with(stock.PIIMiddleware("email", strategy="redact", apply_to_output=True))
tool_selector = agent_with(stock.LLMToolSelectorMiddleware(model=llm("selector"), max_tools=1))
model_fallback = agent_with(stock.ModelFallbackMiddleware(llm("spare")))
model_retry = agent_with(stock.ModelRetryMiddleware(max_retries=1, initial_delay=0, jitter=False))
call_limit = agent_with(stock.ModelCallLimitMiddleware(run_limit=1, exit_behavior="end"))
todo_list = agent_with(stock.TodoListMiddleware())


@before_model
def keep_last_three(state, runtime):
    if len(state["messages"]) > 3:
        return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), *state["messages"][-3:]]}
    return None


@after_model
def delete_old_messages(state, runtime):
    return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:-2]]}


@before_agent(can_jump_to=["end"])
def block_topics(state, runtime):
    if "password" in state["messages"][-1].text:
        return {"messages": [AIMessage("I cannot help with passwords.")], "jump_to": "end"}
    return None


judge = llm("judge")


@after_agent
async def judge_safety(state, runtime):
    last = state["messages"][-1]
    verdict = await judge.ainvoke(f"SAFE or UNSAFE? {last.text}")
    if "UNSAFE" in verdict.text:
        return {"messages": [AIMessage("I cannot share that.", id=last.id)]}
    return None


@after_model
def remove_secrets(state, runtime):
    last = state["messages"][-1]
    if "staff code" in last.text:
        return {"messages": [RemoveMessage(id=last.id), AIMessage("Please ask at the desk.")]}
    return None


@after_agent
def overwrite_secrets(state, runtime):
    if "staff code" in (last := state["messages"][-1]).text:
        last.content = "I cannot share that."
    return {"messages": state["messages"]}


@after_model(can_jump_to=["end"])
def overrule_secrets(state, runtime):
    if "staff code" in state["messages"][-1].text:
        return {"messages": [AIMessage("Please ask at the desk.")], "jump_to": "end"}
    return None


guard_overwrites = agent_with(overwrite_secrets)
guard_overrules = agent_with(overrule_secrets)
trimmed = agent_with(keep_last_three)
summarised_to_one = agent_with(
    stock.SummarizationMiddleware(llm("summariser"), trigger=("messages", 3), keep=("messages", 1))
)
old_messages_deleted = agent_with(delete_old_messages)
redacted_input = agent_with(stock.PIIMiddleware("email", strategy="redact"))
deep_guarded = create_deep_agent(llm(), middleware=[judge_safety])
deep_tool_raises = create_deep_agent(llm(), [check_stock])
guarded_cut_off = agent_with(overwrite_secrets)
input_guard = agent_with(block_topics)
guard_replaces = agent_with(judge_safety)
guard_removes = agent_with(remove_secrets)

react = create_react_agent(llm(), [get_order])
react_structured = create_react_agent(llm(), [get_order], response_format=Ticket)
researcher = create_agent(llm("researcher"))


@tool
async def research(question: str) -> str:
    """Ask the researcher."""
    return (await researcher.ainvoke({"messages": [question]}))["messages"][-1].text


agent_as_tool = create_agent(llm(), [research])
deep = create_deep_agent(
    llm(),
    subagents=[
        {
            "name": "researcher",
            "description": "Finds facts",
            "system_prompt": "Dig.",
            "model": llm("researcher"),
        }
    ],
)
supervisor = create_supervisor(
    [create_agent(llm(name), [get_order], name=name) for name in ("billing", "shipping")], model=llm()
).compile()
forwarding = create_supervisor(
    [create_agent(llm("billing"), name="billing")], model=llm(), tools=[create_forward_message_tool()]
).compile()
swarm = create_swarm(
    [
        create_agent(llm(), [create_handoff_tool(agent_name="billing")], name="desk"),
        create_agent(llm("billing"), [create_handoff_tool(agent_name="desk")], name="billing"),
    ],
    default_active_agent="desk",
).compile()
