"""An A2A agent that plays a `Script`, on the a2a-sdk's own server. Usage: python a2a_server.py PORT"""

import asyncio
import sys

import uvicorn
from a2a import types
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from google.protobuf.json_format import ParseDict
from script import Script
from starlette.applications import Starlette


class Player(AgentExecutor):
    def __init__(self):
        self._asking = {}

    async def execute(self, context, event_queue):
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        if asked := self._asking.get(context.task_id):
            script = asked.approved
            script.note("began")
        else:
            script = Script.of(context.get_user_input())
            script.note("began")
            status = types.TaskStatus(state=types.TaskState.TASK_STATE_SUBMITTED)
            ids = {"id": context.task_id, "context_id": context.context_id}
            await event_queue.enqueue_event(types.Task(**ids, status=status, history=[context.message]))
        with script.noting_a_stop():
            await task.start_work()
            await self._speak(script, task)
        script.note("finished")
        if script.kind == "ask":
            self._asking[context.task_id] = script
            await task.requires_input(task.new_agent_message([types.Part(text=script.question)]))
        else:
            await task.complete()

    async def _speak(self, script, task):
        before, after = script.halves if script.kind == "tool" else ([], script.words)
        await self._say(script, task, before)
        if script.kind == "tool":
            await self._report(script, task, "function_call", args={})
            result = await script.use_tool()
            await self._report(script, task, "function_response", response={"result": result})
        await self._say(script, task, after)

    async def _say(self, script, task, words):
        for index, word in enumerate(words):
            await asyncio.sleep(script.pause)
            place = {"append": index > 0, "last_chunk": index == len(words) - 1}
            await task.add_artifact([types.Part(text=word)], words[0].strip(), **place)

    async def _report(self, script, task, kind, **more):
        """A2A has no events for tools, so this marks them as ADK does."""
        data = {"id": f"call_{script.name}", "name": "look_up", **more}
        part = ParseDict({"data": data, "metadata": {"adk_type": kind}}, types.Part())
        await task.update_status(types.TaskState.TASK_STATE_WORKING, task.new_agent_message([part]))

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def build(url):
    card = types.AgentCard(
        name="player",
        description="Plays a script, and keeps a ledger",
        version="1",
        capabilities=types.AgentCapabilities(streaming=True),
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
        ],
    )
    handler = DefaultRequestHandler(Player(), InMemoryTaskStore(), card)
    return Starlette(routes=create_agent_card_routes(card) + create_jsonrpc_routes(handler, "/"))


if __name__ == "__main__":
    port = int(sys.argv[1])
    uvicorn.run(build(f"http://127.0.0.1:{port}/"), host="127.0.0.1", port=port, access_log=False)
