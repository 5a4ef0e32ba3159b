import asyncio

from agent_framework import Agent, Message
from agent_framework.openai import OpenAIChatClient
from pydantic import BaseModel

usual = {"client": OpenAIChatClient(model="support"), "instructions": "Be brief."}
agent = Agent(**usual, default_options={"user": "customer-1"})
prompts = ["Hello", "Where is my order?", "Thanks"]
run = asyncio.Runner().run


# Three turns, streamed
async def converse():
    session = agent.create_session()
    for prompt in prompts:
        async for update in agent.run(prompt, session=session, stream=True):
            if all(content.merge_mode != "replace" for content in update.contents):
                print(update.text, end="")
        print()


run(converse())

# An approval
session = agent.create_session()
for request in run(agent.run("Refund my order", session=session)).user_input_requests:
    print("Approving", request.function_call.name)
    answer = Message("user", [request.to_function_approval_response(True)])
    print(run(agent.run(answer, session=session)).text)


# A tool and a typed result
class Place(BaseModel):
    city: str
    floor: int


def locate(device: str) -> str:
    """Find one of the customer's devices."""
    return f"The {device} is in Oslo, on floor 3."


question = "Where is my phone? Give city and floor as JSON."
place = run(agent.run(question, tools=[locate], options={"response_format": Place})).value
print(place.city, place.floor)
