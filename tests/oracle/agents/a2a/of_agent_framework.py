"""Microsoft Agent Framework's `A2AExecutor`."""

from agent_framework import Agent
from agent_framework.a2a import A2AExecutor
from agent_framework.openai import OpenAIChatCompletionClient
from sdk_app import app_of
from shop import OPENAI, get_order


def agent(name="main", **options):
    return Agent(OpenAIChatCompletionClient(model=name, **OPENAI), name=name, **options)


EXECUTORS = {
    "framework_tools": A2AExecutor(agent(tools=[get_order]), stream=True),
    "framework_unstreamed": A2AExecutor(agent(tools=[get_order])),
    "framework_hand_off": A2AExecutor(
        agent(tools=[agent("billing").as_tool(name="ask_billing", arg_name="question")]), stream=True
    ),
}
APPS = {name: app_of(name, executor) for name, executor in EXECUTORS.items()}
