import asyncio
import os

from agents import Agent, HostedMCPTool, ModelSettings, Runner, function_tool, set_tracing_disabled
from pydantic import BaseModel

set_tracing_disabled(True)  # or the SDK sends each conversation, and your key, to OpenAI
settings = ModelSettings(extra_args={"user": "customer-1"})
agent = Agent(name="caller", model="support", instructions="Be brief.", model_settings=settings)
prompts = ["Hello", "Where is my order?", "Thanks"]
run = asyncio.Runner().run


# Three turns, streamed
async def converse():
    history = []
    for prompt in prompts:
        result = Runner.run_streamed(agent, [*history, {"role": "user", "content": prompt}])
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                print(event.data.delta, end="")
        history = result.to_input_list()
        print()


run(converse())

# An approval
server = {"type": "mcp", "server_label": "agent", "server_url": os.environ["OPENAI_BASE_URL"]}
agent = agent.clone(tools=[HostedMCPTool(tool_config=server)])
result = run(Runner.run(agent, "Refund my order"))
if result.interruptions:
    state = result.to_state()
    for request in result.interruptions:
        print("Approving", request.name)
        state.approve(request)
    print(run(Runner.run(agent, state)).final_output)


# A tool and a typed result
class Place(BaseModel):
    city: str
    floor: int


@function_tool
def locate(device: str) -> str:
    """Find one of the customer's devices."""
    return f"The {device} is in Oslo, on floor 3."


agent = agent.clone(tools=[locate], output_type=Place)
place = run(Runner.run(agent, "Where is my phone? Give city and floor as JSON.")).final_output
print(place.city, place.floor)
