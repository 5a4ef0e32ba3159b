"""Agents behind ag-ui-adk."""

from ag_ui_adk import ADKAgent, AGUIToolset, add_adk_fastapi_endpoint
from google.adk import Event, Runner, Workflow
from google.adk.agents import LlmAgent
from google.adk.apps import App, ResumabilityConfig
from google.adk.events import RequestInput
from google.adk.models import Gemini
from google.adk.sessions import InMemorySessionService
from google.adk.tools import FunctionTool, ToolContext
from google.genai import types
from shop import MODEL_URL, Ticket, check_stock, get_order, refund


def agent(name="main", **options):
    """Its name is its model's too."""
    return LlmAgent(name=name, model=Gemini(model=f"gemini-2.5-{name}", base_url=MODEL_URL), **options)


def remember(pin: str, tool_context: ToolContext) -> str:
    """Keep the user's PIN for all their conversations."""
    tool_context.state["user:pin"] = pin
    return "kept"


def ask_colour():
    yield RequestInput(message="Which colour?")


def confirm_colour(node_input):
    yield Event(message=f"You chose {node_input}.")


def served(root, *, resumable=False, **options):
    def add(app):
        resumability = ResumabilityConfig(is_resumable=True) if resumable else None
        adk_app = App(name="shop", root_agent=root, resumability_config=resumability)
        server = ADKAgent.from_app(adk_app, session_service=InMemorySessionService(), **options)
        add_adk_fastapi_endpoint(app, server, "/agui")
        runner, waiting = (
            Runner(app=adk_app, session_service=InMemorySessionService(), auto_create_session=True),
            {},
        )

        async def run(thread, said):
            parts = [response(call, said) for call in waiting.get(thread, ())] or [types.Part(text=said)]
            message = types.Content(role="user", parts=parts)
            events = [
                each async for each in runner.run_async(user_id="u", session_id=thread, new_message=message)
            ]
            calls = (call for each in events for call in each.get_function_calls())
            waiting[thread] = [call for call in calls if call.name.startswith("adk_request")]
            if waiting[thread]:
                return {"waiting": len(waiting[thread])}
            return {"output": [each for each in events if each.content][-1].content.parts[0].text}

        return run

    return add


def response(call, said):
    value = {"confirmed" if call.name == "adk_request_confirmation" else "result": said}
    return types.Part(function_response=types.FunctionResponse(id=call.id, name=call.name, response=value))


def refunding():
    return agent(tools=[FunctionTool(refund, require_confirmation=True)])


def with_a_memory():
    return agent(instruction="The PIN is {user:pin?}.", tools=[remember])


AGENTS = {
    "adk_tools": served(agent(tools=[get_order]), user_id="demo_user"),
    "adk_tool_raises": served(agent(tools=[check_stock])),
    "adk_client_tools": served(agent(tools=[get_order, AGUIToolset()])),
    "adk_handoff": served(agent(sub_agents=[agent("billing")])),
    "adk_approvals": served(refunding()),
    "adk_approvals_resumable": served(refunding(), resumable=True, emit_messages_snapshot=True),
    "adk_approvals_as_outcome": served(refunding(), resumable=True, emit_interrupt_outcome=True),
    "adk_structured": served(agent(output_schema=Ticket, output_key="ticket")),
    "adk_question": served(
        Workflow(name="shop", edges=[("START", ask_colour, confirm_colour)]), resumable=True
    ),
    "adk_one_user": served(with_a_memory(), user_id="demo_user"),
    "adk_own_users": served(with_a_memory(), user_id_extractor=lambda run: run.forwarded_props["user_id"]),
}
