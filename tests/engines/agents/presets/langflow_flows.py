"""Writes Langflow flows, with Langflow's own Python. Usage: python langflow_flows.py FOLDER MODEL_URL"""

import json
import sys
import uuid
from pathlib import Path

from lfx.components.input_output import ChatInput, ChatOutput
from lfx.components.models_and_agents import AgentComponent
from lfx.graph import Graph
from lfx_openai.components.openai.openai_chat_model import OpenAIModelComponent


def echo(model_url):
    """No model, so no token is streamed."""
    start = ChatInput(_id="ChatInput-echo")
    return start, ChatOutput().set(input_value=start.message_response)


def agent(model_url):
    start = ChatInput(_id="ChatInput-agent")
    model = OpenAIModelComponent().set(openai_api_base=model_url, api_key="unused", max_retries=0)
    step = AgentComponent(_id="Agent-agent").set(
        input_value=start.message_response,
        model=model.build_model,
        system_prompt="Be brief.",
        add_current_date_tool=False,
    )
    return start, ChatOutput().set(input_value=step.message_response)


if __name__ == "__main__":
    for build in (echo, agent):
        flow = Graph(*build(sys.argv[2])).dump(name=build.__name__, endpoint_name=build.__name__)
        for node in flow["data"]["nodes"]:
            if key := node["data"]["node"]["template"].get("api_key"):
                key["load_from_db"] = False  # else it is the name of a global variable
        flow["id"] = str(uuid.uuid4())
        Path(sys.argv[1], f"{build.__name__}.json").write_text(json.dumps(flow, default=str))
