"""An agent with a schema and a tool, for which ADK makes up the tool `set_model_response`."""

from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.genai.types import Content, FunctionCall, Part
from pydantic import BaseModel


class Order(BaseModel):
    item: str
    days: int


class Script(BaseLlm):
    model: str = "script"

    async def generate_content_async(self, llm_request, stream=False):
        call = FunctionCall(name="set_model_response", args={"item": "lamp", "days": 2})
        yield LlmResponse(
            content=Content(role="model", parts=[Part(text="Here it is."), Part(function_call=call)])
        )


def stock(item: str) -> int:
    """Count the stock."""
    return 3


root_agent = LlmAgent(name="typed", model=Script(), output_schema=Order, tools=[stock])
