"""An answer's steps as its model made them: some text, the calls that came with it, and their results."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from adapter.model.events import Text, ToolCall, ToolResult
from adapter.model.turn import Step

NO_RESULT = "No result was recorded for this call."
"""The error that closes a call whose end is unknown. Models refuse an open one, and a server may run it."""
NOT_APPROVED = "The user did not approve this call."


@dataclass(slots=True)
class Use:
    call: ToolCall
    recorded: ToolResult | None = None

    @property
    def result(self) -> ToolResult:
        return self.recorded or ToolResult(self.call.id, error=NO_RESULT)

    @property
    def output(self) -> str:
        return self.result.error or self.result.output

    @property
    def has_ended(self) -> bool:
        """Whether it is known what came of the call."""
        return self.result.error != NO_RESULT


@dataclass(slots=True)
class Round:
    paragraphs: list[str] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n\n".join(self.paragraphs)

    @property
    def steps(self) -> Iterator[Step]:
        if text := self.text:
            yield Text(text)
        yield from (use.call for use in self.uses)
        yield from (use.recorded for use in self.uses if use.recorded)


def rounds(steps: Iterable[Step]) -> list[Round]:
    """Calls with nothing between them are one round. A result joins its call, however late it came."""
    made: list[Round] = []
    waiting: dict[str, Use] = {}
    takes_calls = False
    for step in steps:
        if isinstance(step, ToolResult):
            if use := waiting.pop(step.id, None):
                use.recorded = step
                takes_calls = takes_calls and not made[-1].uses
        elif isinstance(step, Text):
            if not made or made[-1].uses:
                made.append(Round())
            made[-1].paragraphs.append(step.delta)
            takes_calls = True
        else:
            if not takes_calls:
                made.append(Round())
            waiting[step.id], takes_calls = Use(step), True
            made[-1].uses.append(waiting[step.id])
    return made
