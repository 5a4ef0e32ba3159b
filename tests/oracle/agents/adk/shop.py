"""Every agent, under the name of its case."""

import os

import httpx
from google.adk import Event, Workflow
from google.adk.agents import BaseAgent, LlmAgent, LoopAgent, ParallelAgent, SequentialAgent
from google.adk.apps import App, ResumabilityConfig
from google.adk.apps.app import EventsCompactionConfig
from google.adk.apps.llm_event_summarizer import LlmEventSummarizer
from google.adk.code_executors import UnsafeLocalCodeExecutor
from google.adk.events import EventActions, RequestInput
from google.adk.models import Gemini, LlmResponse
from google.adk.planners import PlanReActPlanner
from google.adk.plugins import BasePlugin, ReflectAndRetryToolPlugin
from google.adk.tools import (
    AgentTool,
    FunctionTool,
    LongRunningFunctionTool,
    ToolContext,
    exit_loop,
    get_user_choice,
    request_input,
)
from google.adk.workflow import JoinNode, RetryConfig, node
from google.genai import types
from pydantic import BaseModel

MODEL_URL = os.environ["MODEL_URL"]
warehouse = httpx.AsyncClient(base_url=MODEL_URL, timeout=None, trust_env=False)


def agent(name="main", **options):
    """Its name is its model's too."""
    return LlmAgent(name=name, model=Gemini(model=f"gemini-2.5-{name}", base_url=MODEL_URL), **options)


def content(text):
    return types.Content(role="model", parts=[types.Part(text=text)])


def text_of(content):
    return "".join(part.text or "" for part in content.parts) if content else ""


class Ticket(BaseModel):
    category: str
    priority: int


def get_order(order: str) -> str:
    """Look up an order."""
    return f"order {order} left on Monday"


def refund(order: str) -> str:
    """Pay an order back."""
    return f"refunded order {order}"


def tracking_link(order: str, tool_context: ToolContext) -> dict:
    """Give the customer the tracking link."""
    tool_context.actions.skip_summarization = True
    return {"link": f"https://example.com/track/{order}"}


def check_stock(item: str) -> str:
    """Ask the warehouse, which is down."""
    raise ConnectionError("the warehouse does not answer")


async def count_stock(item: str) -> str:
    """Have the warehouse count, which takes for ever."""
    return (await warehouse.get("/stall")).text


tools = agent(instruction="You answer for a lamp shop.", tools=[get_order])
thinking, cut_off, filtered = agent(), agent(), agent()
approvals = agent(tools=[FunctionTool(refund, require_confirmation=True)])
tool_raises, tool_cancelled = agent(tools=[check_stock]), agent(tools=[count_stock])
approved_tool_cancelled = agent(tools=[FunctionTool(count_stock, require_confirmation=True)])
skip_summarization = agent(tools=[tracking_link])
schema = agent(output_schema=Ticket)
schema_with_tools = agent(output_schema=Ticket, tools=[get_order])
router = agent(
    sub_agents=[agent("billing", description="Invoices"), agent("shipping", description="Parcels")]
)
agent_as_tool = agent(tools=[AgentTool(agent("researcher", description="Finds facts"))])
agent_answers = agent(tools=[AgentTool(agent("researcher"), skip_summarization=True)])
single_turn = agent(sub_agents=[agent("researcher", mode="single_turn")])
task_agent = agent(sub_agents=[agent("researcher", mode="task")])
runs_code = agent(code_executor=UnsafeLocalCodeExecutor())
planner = agent(planner=PlanReActPlanner(), tools=[get_order])


def block_topics(callback_context, llm_request):
    if "password" in text_of(llm_request.contents[-1]):
        return LlmResponse(content=content("I cannot help with passwords."))
    return None


def censor(callback_context, llm_response):
    if "staff code" in text_of(llm_response.content):
        return LlmResponse(content=content("I cannot share that."))
    return None


def cite(callback_context, llm_response):
    if llm_response.partial:
        return None
    return LlmResponse(content=content(f"{text_of(llm_response.content)} Source: policy 4."))


def shout(callback_context, llm_response):
    return LlmResponse(content=content(text_of(llm_response.content).upper()))


class Moderator(BasePlugin):
    async def after_model_callback(self, *, callback_context, llm_response):
        return censor(callback_context, llm_response)


def open_ticket(order: str) -> dict:
    """Ask a manager, who answers some day."""
    return {"status": "pending"}


def apologise(callback_context, llm_request, error):
    return LlmResponse(content=content("Please try again in a minute."))


input_guard = agent(before_model_callback=block_topics)
guard_replaces = agent(after_model_callback=censor)
answer_extended = agent(after_model_callback=cite)
signed_off = agent(after_agent_callback=lambda callback_context: content("Anything else?"))
model_fallback = agent(on_model_error_callback=apologise)
each_piece_edited = agent(after_model_callback=shout)
closed = agent(before_agent_callback=lambda callback_context: content("We are closed today."))
plugin_guard = App(name="plugin_guard", root_agent=agent(), plugins=[Moderator("moderator")])
tool_retried = App(
    name="tool_retried", root_agent=agent(tools=[check_stock]), plugins=[ReflectAndRetryToolPlugin()]
)
long_running = agent(tools=[LongRunningFunctionTool(open_ticket)])
one_tool_raises = agent(tools=[get_order, check_stock])

pipeline = SequentialAgent(
    name="pipeline", sub_agents=[agent("researcher", output_key="notes"), agent(instruction="Use: {notes}")]
)
fan_out = SequentialAgent(
    name="fan_out",
    sub_agents=[ParallelAgent(name="both", sub_agents=[agent("prices"), agent("reviews")]), agent()],
)
refinement = SequentialAgent(
    name="refinement",
    sub_agents=[
        LoopAgent(
            name="loop", max_iterations=3, sub_agents=[agent("writer"), agent("critic", tools=[exit_loop])]
        ),
        agent(),
    ],
)
polishing = LoopAgent(name="polishing", max_iterations=3, sub_agents=[agent(tools=[exit_loop])])
handed_to_pipeline = agent(
    sub_agents=[SequentialAgent(name="advice", sub_agents=[agent("researcher"), agent("writer")])]
)


class InTurn(BaseAgent):
    async def _run_async_impl(self, ctx):
        for step in self.sub_agents:
            async for event in step.run_async(ctx):
                yield event


class Checker(BaseAgent):
    async def _run_async_impl(self, ctx):
        yield Event(author=self.name, actions=EventActions(escalate="lifetime" in ctx.session.state["draft"]))


custom_agent = InTurn(name="story", sub_agents=[agent("researcher"), agent()])
checked_loop = LoopAgent(name="loop", sub_agents=[agent(output_key="draft"), Checker(name="checker")])


def assign(node_input: str):
    return f"Your ticket is with the {node_input.lower()} team."


def choose(node_input: str):
    return Event(route=node_input, output=node_input)


workflow_output = Workflow(name="workflow_output", edges=[("START", agent("classifier"), assign)])
workflow_router = Workflow(
    name="workflow_router",
    edges=[
        ("START", agent("classifier"), choose),
        (choose, {"BILLING": agent("billing"), "SHIPPING": agent("shipping")}),
    ],
)
retried = node(agent(), retry_config=RetryConfig(max_attempts=2, initial_delay=0.01, jitter=0))
workflow_retry = Workflow(name="workflow_retry", edges=[("START", retried)])


def file_ticket(node_input: Ticket):
    yield Event(message="Filing the ticket...")
    yield node_input


def keep(node_input: str):
    return Event(state={"last": node_input})


@node(rerun_on_resume=True)
async def orchestrate(ctx, node_input: str):
    notes = await ctx.run_node(agent("researcher"), node_input)
    return await ctx.run_node(agent(), notes)


def give_up(node_input: str):
    raise ConnectionError("the warehouse does not answer")


workflow_schema = Workflow(
    name="workflow_schema", edges=[("START", agent(output_schema=Ticket), file_ticket)]
)
workflow_join = Workflow(
    name="workflow_join",
    edges=[("START", (agent("prices"), agent("reviews")), JoinNode(name="both"), agent())],
)
workflow_keeps = Workflow(name="workflow_keeps", edges=[("START", agent(), keep)])
workflow_dynamic = Workflow(name="workflow_dynamic", edges=[("START", orchestrate)])
workflow_fails = Workflow(name="workflow_fails", edges=[("START", agent(), give_up)])


def ask_order():
    yield RequestInput(message="Which order?")


workflow_asks = Workflow(name="workflow_asks", edges=[("START", ask_order, agent())])
workflow_tools = Workflow(name="workflow_tools", edges=[("START", agent(tools=[get_order]))])


def refund_part(order: str, tool_context: ToolContext) -> str:
    """Pay back as much as a manager allows."""
    if not tool_context.tool_confirmation:
        tool_context.request_confirmation(hint="How much?", payload={"euros": 40})
        return "A manager decides."
    euros = tool_context.tool_confirmation.payload["euros"]
    return f"refunded order {order}: {euros} euros" if euros else "rejected"


def ask_manager(order: str) -> None:
    """Ask a manager, for whom the run waits."""


confirmation = approvals
confirmation_payload = agent(tools=[FunctionTool(refund_part)])
model_asks = agent(tools=[request_input, get_user_choice, LongRunningFunctionTool(ask_manager)])


class Verdict(BaseModel):
    approved: bool


class Dates(BaseModel):
    start: str
    end: str


def deciding(name, agrees, message="Shall I?", **asking):
    """Asks before it refunds. Any other prompt it repeats."""

    def sort(node_input: str):
        return Event(route="ask" if node_input == "Refund it." else "hear", output=node_input)

    def hear(node_input: str):
        return f"Heard: {node_input}"

    def ask():
        yield RequestInput(message=message, **asking)

    def act(node_input):
        return "Refunded." if agrees(node_input) else "Kept."

    return Workflow(name=name, edges=[("START", sort), (sort, {"ask": ask, "hear": hear}), (ask, act)])


shall_i = deciding("shall_i", bool)
boolean_schema = deciding("boolean_schema", bool, response_schema=bool)
decision_form = deciding("decision_form", lambda form: form["approved"], response_schema=Verdict)
offered_words = deciding("offered_words", lambda word: word.lower() != "no", "Shall I? (Yes/No)")
reads_text = deciding("reads_text", lambda word: word.lower() == "yes")
dates_form = deciding("dates_form", lambda form: form["end"], response_schema=Dates)
tool_node = Workflow(
    name="tool_node",
    edges=[
        ("START", node(lambda: {"order": "7"}, name="pick"), FunctionTool(refund, require_confirmation=True))
    ],
)


def add_to_cart(item: str, tool_context: ToolContext) -> dict:
    """Put an item in the cart, and count it for the customer and for the shop."""
    state = tool_context.state
    state["cart"] = [*state.get("cart", []), item]
    state["user:last"], state["app:last"] = item, item
    return {"cart": state["cart"]}


async def write_note(words: str, tool_context: ToolContext) -> int:
    """Save the next version of the note."""
    return await tool_context.save_artifact(
        "notes/a #1.txt", types.Part.from_bytes(data=b"\xfb\xff" + words.encode(), mime_type="text/plain")
    )


async def read_notes(tool_context: ToolContext) -> str:
    """Read the note's first version and its last."""
    parts = [await tool_context.load_artifact("notes/a #1.txt", version) for version in (0, None)]
    return " to ".join(part.inline_data.data[2:].decode() for part in parts)


def sign(callback_context, llm_response):
    for part in llm_response.content.parts:
        if part.function_call:
            part.thought_signature = b"\xfb\xff\xfe signed"


cart = agent(
    instruction="Cart: {cart?}. Plan: {plan?}. Customer: {user:last?}. Shop: {app:last?}.",
    tools=[add_to_cart, write_note, read_notes, get_order, FunctionTool(refund, require_confirmation=True)],
    after_model_callback=sign,
)
summarising = App(
    name="summarising",
    root_agent=agent(),
    events_compaction_config=EventsCompactionConfig(
        compaction_interval=2, overlap_size=1, summarizer=LlmEventSummarizer(agent("summary").model)
    ),
)
resumable = App(
    name="resumable",
    root_agent=agent(sub_agents=[agent("billing", description="Invoices")]),
    resumability_config=ResumabilityConfig(is_resumable=True),
)
