"""The OpenAI Agents SDK's `A2AExecutor`."""

from agents import Agent, OpenAIChatCompletionsModel, function_tool, set_tracing_disabled
from agents.extensions.a2a import A2AExecutor
from openai import AsyncOpenAI
from sdk_app import app_of
from shop import OPENAI, get_order, refund

set_tracing_disabled(True)
client = AsyncOpenAI(max_retries=0, **OPENAI)


def agent(name="main", **options):
    return Agent(name, model=OpenAIChatCompletionsModel(name, client), **options)


class DecidedByMessage:
    def __init__(self):
        self._paused = {}

    async def save(self, request, state):
        self._paused[request.task_id] = state

    async def claim(self, request):
        state = self._paused.pop(request.task_id)
        for call in state.get_interruptions():
            (state.approve if request.get_user_input() == "yes" else state.reject)(call)
        return state


class DecidedElsewhere(DecidedByMessage):
    async def claim(self, request):
        return None


careful = agent(tools=[function_tool(refund, needs_approval=True)])
EXECUTORS = {
    "openai_tools": A2AExecutor(agent(tools=[function_tool(get_order)])),
    "openai_polled": A2AExecutor(agent(tools=[function_tool(get_order)])),
    "openai_hand_off": A2AExecutor(agent("triage", handoffs=[agent("billing")])),
    "openai_approvals": A2AExecutor(careful, approvals=DecidedByMessage()),
    "openai_decided_elsewhere": A2AExecutor(careful, approvals=DecidedElsewhere()),
}
APPS = {name: app_of(name, executor) for name, executor in EXECUTORS.items()}
