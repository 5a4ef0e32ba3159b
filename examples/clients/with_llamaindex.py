import asyncio
import os

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.llms import ChatMessage
from llama_index.llms.openai import OpenAIResponses
from pydantic import BaseModel

llm = OpenAIResponses(
    model="support",
    api_base=os.environ["OPENAI_BASE_URL"],
    context_window=128_000,  # it knows the size of OpenAI's models only
    instructions="Be brief.",
    user="customer-1",
)
prompts = ["Hello", "Where is my order?", "Thanks"]

# Three turns, streamed
messages = []
for prompt in prompts:
    messages.append(ChatMessage(prompt))
    for chunk in llm.stream_chat(messages):
        print(chunk.delta, end="")
    messages.append(chunk.message)
    print()


# A tool and a typed result
class Place(BaseModel):
    city: str
    floor: int


def locate(device: str) -> str:
    """Find one of the customer's devices."""
    return f"The {device} is in Oslo, on floor 3."


async def find():
    return await FunctionAgent(llm=llm, tools=[locate]).run("Where is my phone? Give city and floor as JSON.")


llm.additional_kwargs["text"] = {
    "format": {"type": "json_schema", "name": "place", "schema": Place.model_json_schema()}
}
place = Place.model_validate_json(str(asyncio.run(find())))
print(place.city, place.floor)
