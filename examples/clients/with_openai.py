from openai import OpenAI, pydantic_function_tool
from pydantic import BaseModel

client = OpenAI()
usual = {"model": "support", "user": "customer-1", "instructions": "Be brief."}
prompts = ["Hello", "Where is my order?", "Thanks"]

# Three turns, streamed
previous = None
for prompt in prompts:
    with client.responses.stream(**usual, input=prompt, previous_response_id=previous) as stream:
        for event in stream:
            if event.type == "response.output_text.delta":
                print(event.delta, end="")
        previous = stream.get_final_response().id
    print()

# An approval
response = client.responses.create(**usual, input="Refund my order")
for item in response.output:
    if item.type == "mcp_approval_request":
        print("Approving", item.name)
        answer = {"type": "mcp_approval_response", "approval_request_id": item.id, "approve": True}
        print(client.responses.create(**usual, input=[answer]).output_text)


# A tool and a typed result
class Locate(BaseModel):
    device: str


class Place(BaseModel):
    city: str
    floor: int


typed = {**usual, "tools": [pydantic_function_tool(Locate, name="locate")], "text_format": Place}
response = client.responses.parse(**typed, input="Where is my phone? Give city and floor as JSON.")
while calls := [item for item in response.output if item.type == "function_call"]:
    outputs = [
        {
            "type": "function_call_output",
            "call_id": call.call_id,
            "output": f"The {call.parsed_arguments.device} is in Oslo, on floor 3.",
        }
        for call in calls
    ]
    response = client.responses.parse(**typed, input=outputs, previous_response_id=response.id)
print(response.output_parsed.city, response.output_parsed.floor)
