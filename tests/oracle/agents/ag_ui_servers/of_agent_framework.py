"""Agents and workflows behind Microsoft Agent Framework's AG-UI endpoint."""

from collections import defaultdict

from agent_framework import Agent, Message, WorkflowBuilder, WorkflowContext, executor, tool
from agent_framework.ag_ui import AgentFrameworkWorkflow, add_agent_framework_fastapi_endpoint
from agent_framework.openai import OpenAIChatCompletionClient
from agent_framework.orchestrations import HandoffAgentUserRequest, HandoffBuilder, SequentialBuilder
from shop import API, Ticket, get_order, refund


def agent(*tools, name="main", **options):
    client = OpenAIChatCompletionClient(model=name, base_url=API, api_key="none")
    return Agent(client, name=name, tools=list(tools), **options)


def guarded_refund():
    return tool(refund, approval_mode="always_require")


def handoff():
    kept = {"require_per_service_call_history_persistence": True}
    agents = [agent(**kept), agent(guarded_refund(), name="billing", **kept)]
    return HandoffBuilder(participants=agents).with_start_agent(agents[0]).build()


def reviewed():
    return SequentialBuilder(participants=[agent()]).with_request_info().build()


def filing():
    @executor
    async def file_ticket(messages: list[Message], context: WorkflowContext[None, dict]):
        await context.yield_output({"category": "billing", "priority": 2})

    return WorkflowBuilder(start_executor=file_ticket).build()


def served(own):
    def add(app):
        add_agent_framework_fastapi_endpoint(app, own, "/agui", single_user=True)
        sessions, waiting = defaultdict(own.create_session), {}

        async def run(thread, said):
            decisions = [each.to_function_approval_response(said) for each in waiting.get(thread, ())]
            result = await own.run(Message("user", decisions or [said]), session=sessions[thread])
            waiting[thread] = result.user_input_requests
            return (
                {"waiting": len(waiting[thread])} if waiting[thread] else {"output": result.messages[-1].text}
            )

        return run

    return add


def served_workflow(build):
    def add(app):
        server = AgentFrameworkWorkflow(workflow_factory=lambda _: build())
        add_agent_framework_fastapi_endpoint(app, server, "/agui", single_user=True)
        workflows, waiting = defaultdict(build), {}

        async def run(thread, said):
            responses = {each.request_id: response(each, said) for each in waiting.get(thread, ())}
            given = {"responses": responses} if responses else {"message": [Message("user", [said])]}
            result = await workflows[thread].run(**given)
            waiting[thread] = result.get_request_info_events()
            if asked := [
                each for each in waiting[thread] if not isinstance(each.data, HandoffAgentUserRequest)
            ]:
                return {"waiting": len(asked)}
            output = result.get_outputs()[-1]
            return {"output": output if isinstance(output, dict) else output.messages[-1].text}

        return run

    return add


def response(request, said):
    if isinstance(request.data, HandoffAgentUserRequest):
        return HandoffAgentUserRequest.create_response(said)
    if request.response_type.__name__ == "AgentRequestInfoResponse":
        return request.response_type.from_strings([] if said is True else [said])
    return request.data.to_function_approval_response(said)


AGENTS = {
    "tools": served(agent(get_order)),
    "approvals": served(agent(guarded_refund())),
    "structured": served(agent(default_options={"response_format": Ticket})),
    "handoff": served_workflow(handoff),
    "reviewed": served_workflow(reviewed),
    "filing": served_workflow(filing),
}
