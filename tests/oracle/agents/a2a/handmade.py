"""Executors written by hand around Pydantic AI, as the protocol's own samples are."""

from collections import defaultdict

from a2a import types
from a2a.server.agent_execution import AgentExecutor
from a2a.server.tasks import TaskUpdater
from of_pydantic_ai import llm
from pydantic import BaseModel
from pydantic_ai import Agent
from sdk_app import app_of
from shop import get_order

WORKING = types.TaskState.TASK_STATE_WORKING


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
APPS = {name: app_of(name, executor) for name, executor in EXECUTORS.items()}
