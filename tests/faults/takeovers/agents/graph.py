"""A LangGraph agent that plays a `Script`, with a model that streams its words."""

import asyncio
import json

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, ToolMessage
from langchain_core.outputs import ChatGenerationChunk
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import interrupt
from script import Script


class Speaker(BaseChatModel):
    words: list[str]
    pause: float
    calls: list[dict]

    @property
    def _llm_type(self):
        return "speaker"

    def _generate(self, *args, **kwargs):
        raise NotImplementedError("streaming only")

    async def _astream(self, messages, stop=None, run_manager=None, **kwargs):
        for word in self.words:
            await asyncio.sleep(self.pause)
            yield ChatGenerationChunk(message=AIMessageChunk(content=word))
        last = AIMessageChunk(content="", tool_call_chunks=self.calls, chunk_position="last")
        yield ChatGenerationChunk(message=last)


class State(MessagesState):
    approved: str
    """The name of the last script that was approved."""


def script_of(state):
    script = Script.of([message for message in state["messages"] if message.type == "human"][-1].text)
    return script.approved if state.get("approved") == script.name else script


async def say(script, words, *calls):
    with script.noting_a_stop():
        speaker = Speaker(words=words, pause=script.pause, calls=list(calls))
        return {"messages": [await speaker.ainvoke("-", stream=True)]}


async def agent(state):
    script, is_first = script_of(state), state["messages"][-1].type != "tool"
    if is_first:
        script.note("began")
    if script.kind == "tool" and is_first:
        call = {"index": 0, "id": f"call_{script.name}", "name": "look_up", "args": json.dumps({})}
        return await say(script, script.halves[0], call)
    said = await say(script, script.halves[1] if script.kind == "tool" else script.words)
    script.note("finished")
    return said


async def tools(state):
    script = script_of(state)
    with script.noting_a_stop():
        result = await script.use_tool()
    return {"messages": [ToolMessage(result, tool_call_id=f"call_{script.name}", name="look_up")]}


async def approval(state):
    script = script_of(state)
    interrupt({"question": script.question})
    return {"approved": script.name}


def after_agent(state):
    if state["messages"][-1].tool_calls:
        return "tools"
    return "approval" if script_of(state).kind == "ask" else END


builder = StateGraph(State).add_node(agent).add_node(tools).add_node(approval)
builder.add_edge(START, "agent").add_edge("tools", "agent").add_edge("approval", "agent")
graph = builder.add_conditional_edges("agent", after_agent, ["tools", "approval", END]).compile()
