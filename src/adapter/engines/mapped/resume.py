"""One way of answering a mapping's pauses."""

from typing import Any

from adapter.engines.mapped.call import MappedCall
from adapter.engines.mapped.rule import Condition
from adapter.engines.mapped.schema import ResumeTable
from adapter.expressions.compiler import Compiler


class Resume:
    def __init__(self, table: ResumeTable, agent_url: str, compiler: Compiler) -> None:
        self.call = MappedCall("resume", table, agent_url, compiler)
        self.watch = MappedCall("resume.watch", table.watch, agent_url, compiler) if table.watch else None
        self._when = Condition("resume.when", table.when, compiler)
        self._then_say = Condition("resume.then_say", table.then_say or "false", compiler)

    def applies(self, values: dict[str, Any]) -> bool:
        return self._when.holds(values)

    def leaves_words_unsaid(self, values: dict[str, Any]) -> bool:
        """Whether the engine will not hear what the person said beside the decision."""
        return self._then_say.holds(values)
