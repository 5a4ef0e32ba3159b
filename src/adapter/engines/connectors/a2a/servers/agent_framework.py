"""Microsoft Agent Framework's `A2AExecutor`. It makes a new, empty session for each task."""

from adapter.engines.connectors.a2a.dialects import V1
from adapter.engines.connectors.a2a.servers.base import Server
from adapter.engines.connectors.a2a.shapes import Result

_OPENING = ("task", "submitted", "working")
_WHOLE_RUNS = {(*_OPENING, *body, "completed") for body in ((), ("chunk",), ("working with words",))}


class AgentFramework(Server):
    """Agent Framework's server. It signs nothing, so it is known by the order of a task's events."""

    name = "agent_framework"
    forgets = True
    _kinds: tuple[str, ...] = ()
    _is_joined = _is_another = False

    def sent(self, result: Result) -> bool:
        if len(self._kinds) <= len(_OPENING) + 1 and (kind := _kind(result)) not in self._kinds[-1:]:
            self._kinds += (kind,)
        return self.dialect is V1 and self._kinds in _WHOLE_RUNS

    def kept(self, task: Result) -> bool:
        self._is_joined = True
        is_named = any(artifact.name for artifact in task.artifacts or ())
        self._is_another |= is_named or task.waits
        return False

    @property
    def may_be(self) -> bool:
        if self.dialect is not V1 or not self.endpoint.streams or self._is_another:
            return False
        return self._is_joined or any(run[: len(self._kinds)] == self._kinds for run in _WHOLE_RUNS)


def _kind(result: Result) -> str:
    if result.artifact:
        return "artifact" if result.artifact.name or result.last_chunk else "chunk"
    if result.id or not result.status:
        return "task"
    return f"{result.state} with words" if result.status.message else result.state
