"""What rules have done since the process began. Rules write it, and the metrics and the console read it."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from adapter.config.rules import Side

GuardOutcome = Literal["passed", "blocked", "rewritten", "unavailable"]


@dataclass(slots=True)
class GuardFigures:
    outcomes: Counter[GuardOutcome] = field(default_factory=Counter)
    seconds: float = 0
    longest_seconds: float = 0


class RuleFigures:
    """By a rule's name and its side, whichever config is in force."""

    def __init__(self) -> None:
        self.hits: Counter[tuple[str, Side]] = Counter()
        self.guards: defaultdict[tuple[str, Side], GuardFigures] = defaultdict(GuardFigures)
        self.on_check: Callable[[str, Side, GuardOutcome, float], None] | None = None

    def checked(self, rule: str, side: Side, outcome: GuardOutcome, seconds: float) -> None:
        figures = self.guards[rule, side]
        figures.outcomes[outcome] += 1
        figures.seconds += seconds
        figures.longest_seconds = max(figures.longest_seconds, seconds)
        if self.on_check:
            self.on_check(rule, side, outcome, seconds)
