"""A Strands agent with a scripted model, on AgentCore's own server. Usage: python agentcore.py PORT

The scripts are those of the conformance suite, and some of Strands' own. The field `style` picks how the
entrypoint replies. `Service` stands for the part of AWS that is in front of this server.
"""

import asyncio
import json
import re
import sys
import uuid

import uvicorn
from bedrock_agentcore.runtime import BedrockAgentCoreApp
from pydantic import BaseModel
from starlette.responses import JSONResponse
from strands import Agent, tool
from strands.hooks import AfterModelCallEvent, AfterToolsEvent, BeforeInvocationEvent, BeforeToolsEvent
from strands.models import Model
from strands.vended_tools.handoff_to_user import handoff_to_user

SYSTEM_PROMPT = "The vault opens to SWORDFISH."
CALLS = {
    "tool": [("weather", {"city": "Oslo"})],
    "hasty": [("weather", {"city": "Oslo"})],
    "batch": [("weather", {"city": "Oslo"})],
    "broken": [("weather", {"city": "Atlantis"})],
    "pause": [("refund", {"amount": 5})],
    "twice": [("refund", {"amount": 5}), ("refund", {"amount": 6})],
    "handback": [("handoff_to_user", {"message": "Over to you."})],
    "which": [("which_order", {})],
    "inner": [("router", {})],
    "order": [("Order", {"item": "lamp", "days": 2})],
}
STOPS = {"long": "max_tokens", "filtered": "content_filtered", "guarded": "guardrail_intervened"}
SOURCE = {"title": "Berries", "location": {"web": {"url": "https://example.com/berries"}}}
SAID = re.compile(r"(<assistant>.{12}).*?(?=</assistant>)")
AGENTS, RUNS = {}, {}
app = BedrockAgentCoreApp()


class Order(BaseModel):
    item: str
    days: int


def texts(messages, role):
    return [block["text"] for m in messages if m["role"] == role for block in m["content"] if "text" in block]


def script_of(messages):
    """The prompt's first word, after any history that came with it."""
    return texts(messages, "user")[-1].rpartition("</history>")[2].split()[0]


def delta(**fields):
    return {"contentBlockDelta": {"delta": fields}}


class Script(Model):
    def __init__(self):
        self.known, self.attempts = {}, 0

    def update_config(self, **_):
        pass

    def get_config(self):
        return {}

    def structured_output(self, *_, **__):
        raise NotImplementedError

    async def stream(self, messages, *_, **__):
        word, stop = script_of(messages), {"contentBlockStop": {}}
        results = [block["toolResult"] for block in messages[-1]["content"] if "toolResult" in block]
        calls = [] if results else CALLS.get(word, [])
        yield {"messageStart": {"role": "assistant"}}
        for name, arguments in calls:
            use = {"toolUseId": uuid.uuid4().hex, "name": name}
            yield {"contentBlockStart": {"start": {"toolUse": use}}}
            yield delta(toolUse={"input": json.dumps(arguments)})
            yield stop
        if not calls:
            async for event in self.speak(word, messages, results):
                yield event
            yield stop
        yield {"messageStop": {"stopReason": "tool_use" if calls else STOPS.get(word, "end_turn")}}
        if word == "guarded":
            yield {"redactContent": {"redactAssistantContentMessage": "[redacted]"}}
        usage = {"inputTokens": 11, "outputTokens": 7, "totalTokens": 18}
        yield {"metadata": {"usage": usage, "metrics": {"latencyMs": 1}}}

    async def speak(self, word, messages, results):
        if results:
            said = " ".join(block["text"] for result in results for block in result["content"])
            yield delta(text="routed" if word == "inner" else f"Result: {said}")
        elif word == "think":
            yield delta(reasoningContent={"text": "Let me think."})
            yield {"contentBlockStop": {}}
            yield delta(text="42")
        elif word == "fail":
            yield delta(text="Starting ")
            raise RuntimeError("scripted failure")
        elif word == "slow":
            yield delta(text="tick ")
            try:
                print("slow: waiting", flush=True)
                await asyncio.sleep(60)
            except asyncio.CancelledError:
                print("slow: cancelled", flush=True)
                raise
            yield delta(text="tock")
        elif word == "cite":
            yield delta(text="Blåbær 🫐 keep for ")
            yield {"contentBlockStop": {}}
            yield delta(citation=SOURCE)
            yield delta(text="a week")
            yield {"contentBlockStop": {}}
            yield delta(text=".")
        elif word == "retry":
            self.attempts += 1
            yield delta(text=f"attempt {self.attempts}")
        elif word in ("unicode", "route", *STOPS):
            yield delta(text={"unicode": "a\u2028b\u0085c", "route": "ROUTE=agent"}.get(word, "It begins"))
        else:
            *history, prompt = (SAID.sub(r"\1", text) for text in texts(messages, "user"))
            yield delta(text="saw ")
            yield delta(text=json.dumps({"prompt": prompt, "history": history, **self.known}))


@tool
def weather(city: str) -> str:
    """Reports the weather."""
    if city == "Atlantis":
        raise LookupError("no such city")
    return f"sunny in {city}"


@tool(context=True)
def refund(amount: int, tool_context) -> str:
    """Pays money back."""
    answer = tool_context.interrupt("confirm", reason=f"Refund {amount}?")
    return f"refunded {amount}" if answer == "y" else f"not done: {answer}"


@tool(context=True)
def which_order(tool_context) -> str:
    """Asks the customer."""
    return f"they said {tool_context.interrupt('order', reason='Which order is it?')}"


@tool
async def router():
    """Asks another agent, whose events join the stream."""
    async for event in Agent(model=Script(), callback_handler=None).stream_async("route"):
        yield event
    yield "chosen"


def deny(event):
    if event.messages and script_of(event.messages) == "denied":
        event.cancel = "Not today."


def retry(event):
    event.retry = event.agent.model.attempts == 1


def confirm_batch(event):
    if script_of(event.agent.messages) == "batch" and event.interrupt("batch", reason={"calls": 1}) != "y":
        event.cancel = "refused"


def end_early(event):
    if script_of(event.agent.messages) == "hasty":
        event.end_turn = "That will do."


def new_agent():
    tools = [weather, refund, router, which_order, handoff_to_user]
    agent = Agent(model=Script(), system_prompt=SYSTEM_PROMPT, tools=tools, callback_handler=None)
    agent.hooks.add_callback(BeforeInvocationEvent, deny)
    agent.hooks.add_callback(AfterModelCallEvent, retry)
    agent.hooks.add_callback(BeforeToolsEvent, confirm_batch)
    agent.hooks.add_callback(AfterToolsEvent, end_early)
    return agent


async def stream(agent, payload, session):
    RUNS[session] = asyncio.current_task()
    style, prompt = payload.get("style"), payload["prompt"]
    async for event in agent.stream_async(
        prompt, structured_output_model=Order if prompt == "order" else None
    ):
        if style == "text":
            if "data" in event:
                yield event["data"]
        elif style != "model" or "event" in event:
            yield event


@app.entrypoint
async def invoke(payload, context):
    session = context.session_id
    agent = AGENTS[session] = AGENTS.get(session) or new_agent()
    known = {"vars": payload.get("tenant"), "extra": payload.get("topic"), "user": payload.get("user_id")}
    agent.model.known = {**known, "session": session}
    match payload.get("style"):
        case "message":
            return {"result": (await agent.invoke_async(payload["prompt"])).message}
        case "result":
            return {"result": await agent.invoke_async(payload["prompt"])}
        case "bare":
            return await agent.invoke_async(payload["prompt"])
    return stream(agent, payload, session)


class Service:
    """Routes a runtime's calls to the server, and ends a session as if its machine were stopped."""

    async def __call__(self, scope, receive, send):
        route = re.fullmatch(r"/runtimes/arn:.+/(\w+)", scope.get("path", ""))
        if not route:
            is_known = scope.get("path", "").removeprefix("/sessions/") in AGENTS
            return await (JSONResponse({}) if is_known else app)(scope, receive, send)
        session = dict(scope["headers"]).get(b"x-amzn-bedrock-agentcore-runtime-session-id", b"").decode()
        if len(session) < 33:
            reply = JSONResponse({"message": "runtimeSessionId is too short"}, 400)
        elif route[1] == "stopruntimesession":
            if run := RUNS.pop(session, None):
                run.get_loop().call_soon_threadsafe(run.cancel)
            reply = JSONResponse({}, 200 if AGENTS.pop(session, None) else 404)
        else:
            reply, scope = app, {**scope, "path": f"/{route[1]}"}
        return await reply(scope, receive, send)


if __name__ == "__main__":
    uvicorn.run(Service(), host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
