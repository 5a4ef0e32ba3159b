"""A front desk, named otherwise than its app, that hands the conversation to a specialist on `transfer`."""

from google.adk.agents import LlmAgent
from google.genai.types import FunctionCall, Part
from scripted.agent import Script, instruction, reply, text


class Desk(Script):
    async def generate_content_async(self, llm_request, stream=False):
        if text(llm_request.contents[-1]) == "transfer":
            call = FunctionCall(name="transfer_to_agent", args={"agent_name": "specialist"})
            yield reply(Part(text="One moment."), Part(function_call=call))
            return
        async for response in super().generate_content_async(llm_request, stream):
            yield response


specialist = LlmAgent(name="specialist", model=Script(), instruction=instruction)
root_agent = LlmAgent(name="desk", model=Desk(), instruction=instruction, sub_agents=[specialist])
