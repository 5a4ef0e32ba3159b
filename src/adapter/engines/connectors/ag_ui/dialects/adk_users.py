"""Notices an ag-ui-adk server that keeps the memories of several end users under one id.

The server picks the id, and its guides give it a fixed one. A run shows the id only at its end.
"""

from adapter.engines.connectors.ag_ui.dialects.plain import Course
from adapter.engines.errors import EngineError
from adapter.engines.toolkit.loose_json import Json, string


class Users:
    def __init__(self) -> None:
        self._first: tuple[str, str] | None = None
        """The first id of the server's own choice that held memories, and whose they were."""
        self._is_shared: bool | None = None

    @classmethod
    def of(cls, learnt: Json) -> "Users":
        users: Users = learnt.setdefault("adk_users", cls())
        return users

    def may_mix(self, end_user: str) -> bool:
        return bool(self._first and self._first[1] != end_user and self._is_shared is not False)

    def admit(self, end_user: str) -> None:
        if self._is_shared and self.may_mix(end_user):
            raise EngineError(
                "the server keeps all end users' memories under one `user_id`. Give its `ADKAgent` "
                '`user_id_extractor=lambda run: run.forwarded_props["user_id"]`, and restart the adapter'
            )

    def observe(self, state: Json, course: Course) -> None:
        user_id, end_user = string(state.get("_ag_ui_user_id")), course.turn.engine_user
        remembers = any(key.startswith("user:") for key in state) or any(
            call.name == "load_memory" for call in course.calls.values()
        )
        if not user_id or course.thread_id in user_id or end_user in user_id:
            return
        if self._first and self.may_mix(end_user):
            self._is_shared = user_id == self._first[0]
            self.admit(end_user)
        elif remembers and not self._first:
            self._first = user_id, end_user
