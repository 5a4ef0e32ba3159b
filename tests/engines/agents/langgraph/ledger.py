"""A graph that leaves a line for each run that it begins, and answers with all that its thread holds."""

import asyncio
import json

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph


async def answer(state: MessagesState):
    *earlier, prompt = (message.text for message in state["messages"])
    print(f"began <{prompt}>", flush=True)
    await asyncio.sleep(3600 if prompt.endswith("endless") else 0.05)
    seen = [text.partition("\n")[0] for text in earlier]
    return {"messages": [AIMessage(f"re: {prompt}\n{json.dumps(seen)}")]}


graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
