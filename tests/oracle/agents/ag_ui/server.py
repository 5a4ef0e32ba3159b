"""Pydantic AI agents over AG-UI. Usage: python server.py PORT

AG-UI always streams, so `/NAME/run` gives what the agent's own `run` returns.
"""

import os
import sys
import uuid

import httpx2
import uvicorn
from ag_ui.core import AssistantMessage, MessagesSnapshotEvent
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    BinaryContent,
    DeferredToolRequests,
    DeferredToolResults,
    ModelResponse,
    ModelRetry,
    NativeOutput,
    RunContext,
    TextOutput,
    Tool,
    ToolOutput,
)
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.ui.ag_ui import AGUIAdapter
from pydantic_core import to_jsonable_python
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

MODEL_URL = os.environ["MODEL_URL"]
warehouse = httpx2.AsyncClient(base_url=MODEL_URL, timeout=None, trust_env=False)


def llm(name="main"):
    """Each has a client of its own, since a fallback closes its model's after a run."""
    provider = OpenAIProvider(base_url=f"{MODEL_URL}/v1", api_key="none")
    provider.client.max_retries = 0
    return OpenAIChatModel(name, provider=provider)


class Ticket(BaseModel):
    category: str
    priority: int


def get_order(order: str):
    """Look up an order."""
    return f"order {order} left on Monday"


def refund(order: str):
    """Pay an order back."""
    return f"refunded order {order}"


def check_stock(item: str):
    """Ask the warehouse, which is down."""
    raise ConnectionError("the warehouse does not answer")


async def count_stock(item: str):
    """Have the warehouse count, which takes for ever."""
    return (await warehouse.get("/stall")).text


def draw():
    """Draw a chart."""
    return ["Drawn.", BinaryContent(b"\x89PNG\xff\xfe", media_type="image/png")]


researcher = Agent(llm("researcher"))


async def research(context: RunContext, question: str):
    """Ask the researcher."""
    return (await researcher.run(question, usage=context.usage)).output


validated = Agent(llm())


@validated.output_validator
def no_secrets(context: RunContext, answer: str):
    if not context.partial_output and "staff code" in answer:
        raise ModelRetry("Leave out the code.")
    return answer


def find_order(order: str):
    """Look up an order by its number."""
    if not order.isdigit():
        raise ModelRetry("Give only digits.")
    return get_order(order)


checked = Agent(llm(), output_type=Ticket)


@checked.output_validator
def known_priority(ticket: Ticket):
    if ticket.priority > 3:
        raise ModelRetry("The lowest priority is 3.")
    return ticket


def gives_secret(response: ModelResponse) -> bool:
    return "staff code" in (response.text or "")


def cite(answer: str) -> str:
    return f"{answer} Source: policy 4."


async def send_output(result):
    yield MessagesSnapshotEvent(messages=[AssistantMessage(id=uuid.uuid4().hex, content=result.output)])


AGENTS = {
    "tools": Agent(llm(), instructions="You answer for a lamp shop.", tools=[get_order]),
    "remembering": Agent(llm(), tools=[get_order]),
    "drawing": Agent(llm(), tools=[draw]),
    "approvals": Agent(
        llm(), tools=[Tool(refund, requires_approval=True)], output_type=[str, DeferredToolRequests]
    ),
    "decisions": Agent(
        llm(), tools=[Tool(refund, requires_approval=True)], output_type=[str, DeferredToolRequests]
    ),
    "tool_raises": Agent(llm(), tools=[check_stock]),
    "tool_cancelled": Agent(llm(), tools=[count_stock]),
    "approved_tool_cancelled": Agent(
        llm(), tools=[Tool(count_stock, requires_approval=True)], output_type=[str, DeferredToolRequests]
    ),
    "delegation": Agent(llm(), tools=[research]),
    "structured": Agent(llm(), tools=[get_order], output_type=Ticket),
    "validator_retry": validated,
    "model_fallback": Agent(FallbackModel(llm(), llm("spare"))),
    "reply_rejected": Agent(llm(), capabilities=[ModelFallback(llm("spare"), fallback_on=gives_secret)]),
    "output_function": Agent(llm(), output_type=TextOutput(cite)),
    "tool_retry": Agent(llm(), tools=[find_order]),
    "structured_retry": checked,
    "structured_list": Agent(llm(), output_type=list[str]),
    "structured_or_text": Agent(llm(), output_type=[ToolOutput(Ticket, name="file_ticket"), str]),
    "structured_native": Agent(llm(), output_type=NativeOutput(Ticket)),
    "text_instead_of_structure": Agent(llm(), output_type=Ticket),
    "retries_run_out": validated,
}
LAST_RUNS = {}
THREADS = {}


async def ag_ui(request):
    name = request.path_params["name"]
    more = {"on_complete": send_output} if name == "output_function" else {}
    if name == "remembering":
        thread = (await request.json())["threadId"]
        more = {
            "manage_message_history": "server",
            "message_history": THREADS.get(thread, []),
            "on_complete": lambda result: THREADS.update({thread: result.all_messages()}),
        }
    return await AGUIAdapter.dispatch_request(request, agent=AGENTS[name], include_usage=True, **more)


async def run(request):
    """With no prompt, it approves or refuses the calls that wait."""
    agent, body = AGENTS[request.path_params["name"]], await request.json()
    last, approvals = LAST_RUNS.get(body["thread"]), None
    if "prompt" not in body:
        decisions = {each.tool_call_id: body["approve"] for each in last.output.approvals}
        approvals = DeferredToolResults(approvals=decisions)
    result = LAST_RUNS[body["thread"]] = await agent.run(
        body.get("prompt"), message_history=last and last.all_messages(), deferred_tool_results=approvals
    )
    if isinstance(result.output, DeferredToolRequests):
        return JSONResponse({"waiting": len(result.output.approvals)})
    return JSONResponse({"output": to_jsonable_python(result.output)})


routes = [Route("/{name}", ag_ui, methods=["POST"]), Route("/{name}/run", run, methods=["POST"])]
uvicorn.run(Starlette(routes=routes), host="127.0.0.1", port=int(sys.argv[1]))
