from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

model = ChatOpenAI(model="support", use_responses_api=True, model_kwargs={"user": "customer-1"})
prompts = ["Hello", "Where is my order?", "Thanks"]

# Three turns, streamed
messages = [SystemMessage("Be brief.")]
for prompt in prompts:
    messages.append(HumanMessage(prompt))
    answer = None
    for chunk in model.stream(messages):
        print(chunk.text, end="")
        answer = answer + chunk if answer else chunk
    messages.append(answer)
    print()

# An approval
question = HumanMessage("Refund my order")
paused = model.invoke([question])
for block in paused.content:
    if block["type"] == "mcp_approval_request":
        print("Approving", block["name"])
        answer = {"type": "mcp_approval_response", "approval_request_id": block["id"], "approve": True}
        print(model.invoke([question, paused, HumanMessage([answer])]).text)


# A tool and a typed result
class Place(BaseModel):
    city: str
    floor: int


def locate(device: str) -> str:
    """Find one of the customer's devices."""
    return f"The {device} is in Oslo, on floor 3."


agent = create_agent(model, tools=[locate], response_format=Place, system_prompt="Be brief.")
state = agent.invoke({"messages": [HumanMessage("Where is my phone?")]})
print(state["structured_response"].city, state["structured_response"].floor)
