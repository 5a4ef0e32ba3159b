"""Agent Framework's agents and workflows behind its DevUI server. Usage: python server.py PORT

`/direct/NAME` calls an agent or a workflow of its own for each thread, as the framework's guides do.
"""

import asyncio
import os
import sys
from dataclasses import dataclass
from typing import Never
from urllib.parse import urlsplit

import uvicorn
from agent_framework import (
    Agent,
    Content,
    Executor,
    Message,
    WorkflowBuilder,
    WorkflowContext,
    executor,
    handler,
    response_handler,
    tool,
)
from agent_framework.openai import OpenAIChatCompletionClient
from agent_framework.orchestrations import (
    ConcurrentBuilder,
    HandoffAgentUserRequest,
    HandoffBuilder,
    SequentialBuilder,
)
from agent_framework_devui import DevServer

MODEL_URL = os.environ["MODEL_URL"]


def get_order(order: str) -> str:
    """Look up an order."""
    return f"order {order} left on Monday"


@tool(approval_mode="always_require")
def refund(order: str) -> str:
    """Refund an order."""
    return f"refunded order {order}"


@tool(approval_mode="always_require")
async def count_stock(item: str) -> str:
    """Count what is in stock."""
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(MODEL_URL).port)
    writer.write(b"GET /stall HTTP/1.1\r\nhost: model\r\n\r\n")
    return (await reader.read()).decode()


def agent(name, model="main", **options):
    client = OpenAIChatCompletionClient(model=model, base_url=f"{MODEL_URL}/v1", api_key="none")
    return Agent(client, name=name, tools=[get_order, refund, count_stock], **options)


def handoff(name):
    triage, billing = (
        agent(each, model, require_per_service_call_history_persistence=True)
        for each, model in (("triage", "triage"), ("billing", "main"))
    )
    return HandoffBuilder(name=name, participants=[triage, billing]).with_start_agent(triage).build()


def sequence(name):
    return SequentialBuilder(name=name, participants=[agent("notes", "researcher"), agent("writer")]).build()


def panel(name):
    return ConcurrentBuilder(name=name, participants=[agent("notes", "researcher"), agent("writer")]).build()


def shouting(name):
    @executor
    async def shout(text: str, ctx: WorkflowContext[Never, str]) -> None:
        await ctx.yield_output(text.upper())

    return WorkflowBuilder(name=name, start_executor=shout).build()


def counting(name):
    @executor
    async def count(messages: list[Message], ctx: WorkflowContext[Never, str]) -> None:
        await ctx.yield_output(f"{len(messages)} so far")

    return WorkflowBuilder(name=name, start_executor=count).build()


@dataclass
class Question:
    prompt: str


@dataclass
class Verdict:
    approved: bool
    reason: str


class Gate(Executor):
    @handler
    async def ask(self, text: str, ctx: WorkflowContext) -> None:
        await ctx.request_info(Question("Shall I?"), bool)

    @response_handler
    async def decided(self, asked: Question, response: bool, ctx: WorkflowContext[Never, str]) -> None:
        await ctx.yield_output("Done." if response else "Left alone.")


class Review(Executor):
    @handler
    async def ask(self, text: str, ctx: WorkflowContext) -> None:
        await ctx.request_info(Question("Shall I?"), Verdict)

    @response_handler
    async def decided(self, asked: Question, response: Verdict, ctx: WorkflowContext[Never, str]) -> None:
        await ctx.yield_output("Done." if response.approved else "Left alone.")


class Form(Executor):
    @handler
    async def ask(self, text: str, ctx: WorkflowContext) -> None:
        await ctx.request_info(Question("Which colour?"), str)

    @response_handler
    async def told(self, asked: Question, response: str, ctx: WorkflowContext[Never, str]) -> None:
        if response == "invisible":
            raise LookupError("no such colour")
        await ctx.yield_output(f"Colour: {response}")


def asking(step):
    return lambda name: WorkflowBuilder(name=name, start_executor=step(id="ask")).build()


MAKERS = {
    "agent": agent,
    "handoff": handoff,
    "sequence": sequence,
    "panel": panel,
    "shouting": shouting,
    "counting": counting,
    "gate": asking(Gate),
    "review": asking(Review),
    "form": asking(Form),
}


def make(name):
    return MAKERS[name.partition("_")[0]](name)


class AgentThread:
    def __init__(self, entity):
        self._agent, self._session, self._waiting = entity, entity.create_session(), []

    async def say(self, prompt):
        if isinstance(prompt, bool):
            prompt = Message("user", [each.to_function_approval_response(prompt) for each in self._waiting])
        response = await self._agent.run(prompt, session=self._session)
        self._waiting = response.user_input_requests
        return {"waiting": len(self._waiting)} if self._waiting else {"output": response.messages[-1].text}


class WorkflowThread:
    def __init__(self, entity):
        self._workflow, self._waiting, self._said = entity, [], []

    async def say(self, prompt):
        if self._waiting:
            responses = {each.request_id: self._response(each, prompt) for each in self._waiting}
            result = await self._workflow.run(responses=responses)
        elif self._workflow.name.startswith("counting"):
            self._said.append(Message("user", [prompt]))
            result = await self._workflow.run(self._said)
            self._said.append(Message("assistant", result.get_outputs()))
        else:
            result = await self._workflow.run(prompt)
        self._waiting = result.get_request_info_events()
        if asked := [each for each in self._waiting if not isinstance(each.data, HandoffAgentUserRequest)]:
            return {"waiting": len(asked)}
        last = result.get_outputs()[-1]
        if self._workflow.name.startswith("panel"):
            return {"output": "\n\n".join(message.text for message in last.messages)}
        return {"output": last if isinstance(last, str) else last.messages[-1].text}

    def _response(self, request, prompt):
        if isinstance(request.data, HandoffAgentUserRequest):
            return HandoffAgentUserRequest.create_response(prompt)
        if isinstance(request.data, Content):
            return request.data.to_function_approval_response(prompt)
        return Verdict(prompt, "") if request.response_type is Verdict else prompt


port, names, threads = int(sys.argv[1]), sys.argv[2:], {}
server = DevServer(port=port, ui_enabled=False, auth_enabled=False)
server.register_entities([make(name) for name in names])
app = server.get_app()


@app.post("/direct/{name}")
async def direct(name: str, body: dict):
    if body["thread"] not in threads:
        entity = make(name)
        threads[body["thread"]] = (AgentThread if isinstance(entity, Agent) else WorkflowThread)(entity)
    return await threads[body["thread"]].say(body["prompt"])


uvicorn.run(app, host="127.0.0.1", port=port)
