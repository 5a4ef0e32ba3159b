"""A scripted engine that tells Open WebUI's tasks from the user's messages."""

import json

from aiohttp import web

from tests.support.engine import DONE, ScriptedEngine, failure, text

TASK_ANSWER = {"title": "A title", "tags": ["A tag"], "follow_ups": ["More?"], "queries": ["q"], "text": "…"}


class EngineWithTasks(ScriptedEngine):
    """A task takes no script, has a session of its own, and is kept in `tasks` rather than `requests`."""

    def __init__(self):
        super().__init__()
        self.tasks = []
        self.tasks_fail = False

    @property
    def runs(self):
        """For each of the user's turns, the session that it came to and the history that it brought."""
        return [
            (run["input"]["session_id"], [said["text"] for said in run["history"]]) for run in self.requests
        ]

    async def _run(self, request):
        body = await request.json()
        if "<chat_history>" not in body["input"]["user_prompt"]:
            return await super()._run(request)
        self.tasks.append(body)
        session = {"type": "session", "id": f"task{len(self.tasks)}"}
        events = [session, *([failure()] if self.tasks_fail else [text(json.dumps(TASK_ANSWER)), DONE])]
        stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        return web.Response(text=stream, content_type="text/event-stream")
