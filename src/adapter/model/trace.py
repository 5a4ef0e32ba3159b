"""A step-by-step record of one turn's exchange with its engine, for the probe and the playground."""

from dataclasses import dataclass, field
from typing import Any, Literal

StepKind = Literal["request", "reply", "frame", "rule", "event"]


@dataclass(slots=True)
class Trace:
    """Steps in the order in which they happened. It holds secrets as they were sent.

    request: the `httpx.Request`; reply: the `httpx.Response`, without its body; frame: the text of
    one upstream event, or of a whole body; rule: the name of a mapping rule that matched the last
    frame; event: a plain event that the connector gave.
    """

    steps: list[tuple[StepKind, Any]] = field(default_factory=list)
    withholds_output: bool = False
    """Rules hold for the turn's output. The engine's own words have not met them, so they are not shown."""

    def note(self, kind: StepKind, detail: Any) -> None:
        self.steps.append((kind, detail))
