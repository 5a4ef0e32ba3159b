import asyncio

from pydantic import BaseModel
from pydantic_ai import Agent

agent = Agent("openai-responses:support", instructions="Be brief.")
prompts = ["Hello", "Where is my order?", "Thanks"]
settings = {"openai_user": "customer-1"}
run = asyncio.Runner().run


# Three turns, streamed
async def converse():
    history = []
    for prompt in prompts:
        async with agent.run_stream(prompt, message_history=history, model_settings=settings) as result:
            async for delta in result.stream_text(delta=True):
                print(delta, end="")
        history = result.all_messages()
        print()


run(converse())


# A tool and a typed result
class Place(BaseModel):
    city: str
    floor: int


def locate(device: str) -> str:
    """Find one of the customer's devices."""
    return f"The {device} is in Oslo, on floor 3."


agent = Agent("openai-responses:support", instructions="Be brief.", tools=[locate], output_type=Place)
place = run(agent.run("Where is my phone?", model_settings=settings)).output
print(place.city, place.floor)
