"""A scripted `ResponsesAgent` on MLflow's own server. Usage: python mlflow_agent.py PORT

Beside the scripts of the conformance suite, `mute` fails with no message, `draft` streams words that it does
not keep, and `relay` passes on a model's own end event before it goes on.
"""

import sys
import uuid

import mlflow
import uvicorn
from mlflow.genai.agent_server import AgentServer, stream
from mlflow.pyfunc import ResponsesAgent as Agent
from scripts import USAGE, script

REMEMBERED = {}


def done(item):
    return {"type": "response.output_item.done", "item": item}


def completed():
    return {"type": "response.completed", "response": {"output": [], "usage": USAGE}}


@stream()
async def answer(request):
    conversation = request.context.conversation_id
    messages = REMEMBERED.setdefault(conversation, []) if conversation else []
    messages += (item.model_dump(exclude_none=True) for item in request.input)
    body = request.model_dump() | {"metadata": request.custom_inputs, "user": request.context.user_id}
    prompt, its_id, text, sources = messages[-1].get("content"), uuid.uuid4().hex, "", []
    if prompt == "mute":
        raise TimeoutError
    if prompt == "draft":
        yield Agent.create_text_delta("A first try", "draft")
    if prompt in ("relay", "relay and fail"):
        yield done(Agent.create_text_output_item("One moment.", "first"))
        yield completed()
        messages = [{"role": "user", "content": "tool" if prompt == "relay" else "fail"}]
    async for kind, value in script(body, messages):
        if kind == "error":
            raise RuntimeError(value)
        if kind == "text":
            text += value
            yield Agent.create_text_delta(value, its_id)
        elif kind == "reasoning":
            yield done(Agent.create_reasoning_item(its_id, value))
        elif kind == "source":
            sources.append({"type": "url_citation", **value})
        elif kind == "call":
            messages.append(Agent.create_function_call_item(its_id, "call_0", **value))
            yield done(messages[-1])
        elif value["type"] == "mcp_call":
            yield done(Agent.create_function_call_item(its_id, "call_1", value["name"], value["arguments"]))
            yield done(Agent.create_function_call_output_item("call_1", value["output"]))
        else:
            messages.append({"id": its_id, **value})
            yield done(messages[-1])
    if text:
        messages.append(Agent.create_text_output_item(text, its_id, sources))
        yield done(messages[-1])
    if prompt == "relay":
        yield completed()


if __name__ == "__main__":
    mlflow.tracing.disable()
    app = AgentServer("ResponsesAgent").app
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
