"""Gives each reading of a turn's run an answer, whose output goes through the stages to the journal."""

from collections.abc import Container
from dataclasses import dataclass, replace

import msgspec

from adapter.engines.answer.builder import AnswerBuilder
from adapter.model.outlet import Outlet
from adapter.model.run_state import RunState
from adapter.turns.running.catch_up import CatchUp
from adapter.turns.running.recorder import Recorder
from adapter.turns.stage import Draft, Stages


@dataclass(slots=True)
class Answers:
    draft: Draft
    state: RunState
    stages: Stages
    recorder: Recorder
    held_steps: Container[str]

    def __post_init__(self) -> None:
        if (request := self.draft.request).inline_files:  # they are stored, and would keep the body in memory
            self.draft = replace(self.draft, request=msgspec.structs.replace(request, inline_files={}))

    def first(self) -> AnswerBuilder:
        return self._ending_in(self.recorder)

    def again(self) -> AnswerBuilder:
        """For a run that is read from its start, though the journal has some of it."""
        return self._ending_in(CatchUp(self.recorder, streamed=self.draft.request.stream))

    def _ending_in(self, last: Outlet) -> AnswerBuilder:
        agent, request = self.draft.agent, self.draft.request
        return AnswerBuilder(
            agent.settings,
            agent.limits,
            self.state,
            self.stages.outlet(self.draft, self.state, last),
            streamed=request.stream,
            held_steps=self.held_steps,
            reservation=request.reservation,
        )
