"""Over A2A: ADK's own `to_a2a`, and executors around Pydantic AI. Usage: python server.py PORT"""

import contextlib
import os
import sys
from collections import defaultdict

import httpx
import uvicorn
from a2a import types
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent, LoopAgent, SequentialAgent
from google.adk.models import Gemini
from google.adk.tools import FunctionTool, ToolContext, exit_loop
from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from starlette.applications import Starlette
from starlette.routing import Mount

PORT, MODEL_URL = int(sys.argv[1]), os.environ["MODEL_URL"]
WORKING = types.TaskState.TASK_STATE_WORKING
llm = OpenAIChatModel("main", provider=OpenAIProvider(base_url=f"{MODEL_URL}/v1", api_key="none"))


def get_order(order: str) -> str:
    """Look up an order."""
    return f"order {order} left on Monday"


def refund(order: str) -> str:
    """Pay an order back."""
    return f"refunded order {order}"


def tracking_link(order: str, tool_context: ToolContext) -> str:
    """Give the customer the tracking link."""
    tool_context.actions.skip_summarization = True
    return f"https://example.com/track/{order}"


def check_stock(item: str) -> str:
    """Ask the warehouse, which is down."""
    raise ConnectionError("the warehouse does not answer")


async def count_stock(item: str) -> str:
    """Have the warehouse count, which takes for ever."""
    async with httpx.AsyncClient(timeout=None, trust_env=False) as warehouse:
        return (await warehouse.get(f"{MODEL_URL}/stall")).text


def adk_agent(name="main", **options):
    return LlmAgent(name=name, model=Gemini(model=f"gemini-2.5-{name}", base_url=MODEL_URL), **options)


def text(words):
    return [types.Part(text=words)]


class Executor(AgentExecutor):
    """Makes a task of each message, and keeps each context's history."""

    def __init__(self):
        self._histories = defaultdict(list)

    async def execute(self, context, event_queue):
        if not context.current_task:
            status = types.TaskStatus(state=types.TaskState.TASK_STATE_SUBMITTED)
            task = types.Task(id=context.task_id, context_id=context.context_id, status=status)
            await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        await updater.start_work()
        await self.work(updater, context.get_user_input(), self._histories[context.context_id])

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


class Streaming(Executor):
    agent = Agent(llm)

    async def work(self, task, prompt, history):
        async with self.agent.run_stream(prompt, message_history=history) as run:
            answer = ""
            async for delta in run.stream_text(delta=True, debounce_by=None):
                await task.add_artifact(text(delta), "answer", append=bool(answer))
                answer += delta
        history += run.new_messages()
        await self.review(task, answer)
        await task.complete()

    async def review(self, task, answer):
        pass


class Guarded(Streaming):
    async def review(self, task, answer):
        if "staff code" in answer:
            await task.add_artifact(text("I cannot share that."), "answer", append=False, last_chunk=True)


class Outcome(BaseModel):
    needs_input: bool
    message: str


class Asking(Executor):
    """Reports its progress, and may ask the user for more."""

    agent = Agent(llm, tools=[get_order], output_type=Outcome)

    async def work(self, task, prompt, history):
        await task.update_status(WORKING, task.new_agent_message(text("Looking it up...")))
        run = await self.agent.run(prompt, message_history=history)
        history += run.new_messages()
        if run.output.needs_input:
            await task.requires_input(task.new_agent_message(text(run.output.message)))
        else:
            await task.add_artifact(text(run.output.message), name="result")
            await task.complete()


class StatusOnly(Executor):
    """Says everything in `working` statuses, and makes no artifact."""

    agent = Agent(llm)

    async def work(self, task, prompt, history):
        await task.update_status(WORKING, task.new_agent_message(text("Looking it up...")))
        run = await self.agent.run(prompt)
        await task.update_status(WORKING, task.new_agent_message(text(run.output)))
        await task.complete()


class TokensInStatuses(Executor):
    agent = Agent(llm)

    async def work(self, task, prompt, history):
        async with self.agent.run_stream(prompt) as run:
            async for delta in run.stream_text(delta=True, debounce_by=None):
                await task.update_status(WORKING, task.new_agent_message(text(delta)))
            await task.add_artifact(text(await run.get_output()))
        await task.complete()


class Growing(Executor):
    """Sends all of its text so far each time."""

    agent = Agent(llm)

    async def work(self, task, prompt, history):
        async with self.agent.run_stream(prompt) as run:
            async for so_far in run.stream_text(debounce_by=None):
                await task.add_artifact(text(so_far), "answer")
        await task.complete(task.new_agent_message(text("Done.")))


def app_of(name, executor):
    url = f"http://127.0.0.1:{PORT}/{name}/"
    card = types.AgentCard(
        name=name,
        description="Answers for a lamp shop",
        version="1",
        capabilities=types.AgentCapabilities(streaming=not name.startswith("polled")),
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
        ],
    )
    handler = DefaultRequestHandler(executor, InMemoryTaskStore(), card)
    return Starlette(routes=create_agent_card_routes(card) + create_jsonrpc_routes(handler, "/"))


EXECUTORS = {
    "streaming": Streaming(),
    "guard_replaces": Guarded(),
    "asking": Asking(),
    "status_only": StatusOnly(),
    "polled": Streaming(),
    "polled_status_only": StatusOnly(),
    "tokens_in_statuses": TokensInStatuses(),
    "growing": Growing(),
}
ADK_AGENTS = {
    "adk_tools": adk_agent(tools=[get_order]),
    "adk_approvals": adk_agent(tools=[FunctionTool(refund, require_confirmation=True)]),
    "adk_tool_answers": adk_agent(tools=[tracking_link]),
    "adk_tool_raises": adk_agent(tools=[check_stock]),
    "adk_tool_cancelled": adk_agent(tools=[count_stock]),
    "adk_approved_tool_cancelled": adk_agent(tools=[FunctionTool(count_stock, require_confirmation=True)]),
    "adk_loop": LoopAgent(name="loop", sub_agents=[adk_agent(tools=[exit_loop])]),
    "adk_pipeline": SequentialAgent(name="pipeline", sub_agents=[adk_agent("researcher"), adk_agent()]),
}
APPS = {name: app_of(name, executor) for name, executor in EXECUTORS.items()}
APPS |= {name: to_a2a(agent, host="127.0.0.1", port=PORT) for name, agent in ADK_AGENTS.items()}


@contextlib.asynccontextmanager
async def lifespan(_):
    """Starlette does not start a mounted app, and ADK's add their routes when they start."""
    async with contextlib.AsyncExitStack() as started:
        for app in APPS.values():
            await started.enter_async_context(app.router.lifespan_context(app))
        yield


routes = [Mount(f"/{name}", app) for name, app in APPS.items()]
uvicorn.run(Starlette(routes=routes, lifespan=lifespan), host="127.0.0.1", port=PORT)
