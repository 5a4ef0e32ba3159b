"""What a turn leaves in its engine that its thread's row does not name."""

from collections.abc import Callable

from adapter.engines.agent import Agent
from adapter.engines.backends import Backend
from adapter.engines.base import Engine
from adapter.model.remains import SESSION, UNNAMED, Remain, Remains
from adapter.model.run_state import RunState
from adapter.store.records import EngineState


class LeftInEngine:
    """Joins the connector's notes with what the turn's state says."""

    def __init__(
        self, agent: Agent, state: RunState, on_change: Callable[[], None], *, had_none: bool
    ) -> None:
        """`had_none` says that the thread had no session, and that the turn may begin one."""
        self.notes = Remains(on_change)
        self._agent = agent
        self._state = state
        self._had_none = had_none
        self._unnamed = Remain(f"resp_{state.id}", kind=UNNAMED)
        self._engine = agent.engine
        for what in state.remains:  # as an earlier process flushed them
            if what.kind != UNNAMED and what != state.old_session:
                self.notes.noted[what] = True

    def move_to(self, backend: Backend) -> None:
        state, self._engine = self._state, backend.engine
        state.backend = backend.name
        self.notes.place = Remain("", backend.name, state.by_plain_url, engine=state.engine)

    def so_far(self) -> tuple[Remain, ...]:
        """All that someone else would need to know, if this process died now."""
        chosen = self._chosen_session()
        known = [what for what in self.notes.noted if what != chosen]
        if self._has_named_session() and self._state.old_session:
            known.append(self._state.old_session)
        if self._begins_session() and (chosen or not self._has_named_session()):
            known.append(self._unnamed)
        return tuple(known)

    def at_end(self, after: EngineState, *, broke_off: bool) -> dict[Remain, bool]:
        """Each thing but the session that the thread now has, and whether it lasts as long as the thread."""
        left = dict(self.notes.noted)
        if self._begins_session() and self._state.reached:
            if chosen := self._chosen_session():
                left.setdefault(chosen, False)
            # A run that goes on may write its session anew, so a chosen one is deleted again with the thread.
            is_discarded = chosen and not self._is_session_of(after, chosen)
            if broke_off and (is_discarded if chosen else self._may_have_unnamed_session()):
                left[self.notes.here(self._unnamed.id, UNNAMED)] = True
        if (old := self._state.old_session) and not any(what.is_same_as(old) for what in left):
            left[old] = True
        return {what: lasts for what, lasts in left.items() if not self._is_session_of(after, what)}

    def _begins_session(self) -> bool:
        return self._had_none or bool(self._state.left_because)

    def _chosen_session(self) -> Remain | None:
        chosen = self._begins_session() and self._engine.session_for(self._unnamed.id)
        return self.notes.here(chosen) if chosen else None

    def _has_named_session(self) -> bool:
        return any(what.kind == SESSION for what in self.notes.noted)

    def _may_have_unnamed_session(self) -> bool:
        """Whether one may exist. A connector with no delete for such a one has an engine that keeps none."""
        has_delete = type(self._engine).delete_unnamed is not Engine.delete_unnamed
        return has_delete and not self._has_named_session()

    def _is_session_of(self, state: EngineState, what: Remain) -> bool:
        """Whether it is the state's own session. Two backends may give the same id."""
        if what.kind != SESSION or what.id != state.session_id:
            return False
        if (what.backend, what.by_plain_url) == (state.backend, state.by_plain_url):
            return True
        find = self._agent.backends.find
        own, its = (find(each.backend, by_plain_url=each.by_plain_url) for each in (state, what))
        return own is its
