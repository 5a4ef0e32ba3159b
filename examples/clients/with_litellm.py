import json

import litellm
from pydantic import BaseModel

usual = {"model": "openai/support", "user": "customer-1", "instructions": "Be brief."}
prompts = ["Hello", "Where is my order?", "Thanks"]

# Three turns, streamed
previous = None
for prompt in prompts:
    for event in litellm.responses(**usual, input=prompt, previous_response_id=previous, stream=True):
        if event.type == "response.output_text.delta":
            print(event.delta, end="")
    previous = event.response.id
    print()

# An approval
for item in litellm.responses(**usual, input="Refund my order").output:
    if item.type == "mcp_approval_request":
        print("Approving", item.name)
        answer = {"type": "mcp_approval_response", "approval_request_id": item.id, "approve": True}
        print(litellm.responses(**usual, input=[answer]).output_text)


# A tool and a typed result
class Place(BaseModel):
    city: str
    floor: int


parameters = {"type": "object", "properties": {"device": {"type": "string"}}}
typed = {
    **usual,
    "tools": [{"type": "function", "name": "locate", "parameters": parameters}],
    "text_format": Place,
}
response = litellm.responses(**typed, input="Where is my phone? Give city and floor as JSON.")
while calls := [item for item in response.output if item.type == "function_call"]:
    outputs = [
        {
            "type": "function_call_output",
            "call_id": call.call_id,
            "output": f"The {json.loads(call.arguments)['device']} is in Oslo, on floor 3.",
        }
        for call in calls
    ]
    response = litellm.responses(**typed, input=outputs, previous_response_id=response.id)
place = Place.model_validate_json(response.output_text)
print(place.city, place.floor)
