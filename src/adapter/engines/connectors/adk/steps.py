"""What the steps of a workflow have said. Only the last on each branch is the answer."""

from dataclasses import dataclass

from adapter.engines.connectors.adk.shapes import Sent
from adapter.model.events import CutOff, Event


@dataclass(slots=True)
class Step:
    author: str
    said: list[Event]
    cut_off: CutOff | None


class Steps:
    def __init__(self) -> None:
        self._by_branch: dict[str, Step] = {}

    def hold(self, sent: Sent, said: list[Event], cut_off: CutOff | None) -> None:
        """A model's reply takes the place of its agent's last, as in a loop. A callback's adds to it."""
        last = self._by_branch.get(sent.branch or "")
        self.overtake(sent)
        if last and last.author == sent.author and not (sent.finish_reason or sent.usage_metadata):
            last.said += said
        else:
            last = Step(sent.author, said, cut_off)
        self._by_branch[sent.branch or ""] = last

    def overtake(self, sent: Sent) -> None:
        """Whoever speaks later on the same branch, or where branches have joined, makes a step inner."""
        mine = sent.branch or ""
        self._by_branch = {
            branch: step
            for branch, step in self._by_branch.items()
            if not (encloses(mine, branch) or encloses(branch, mine))
        }

    def take(self) -> list[Step]:
        steps, self._by_branch = self._by_branch, {}
        return list(steps.values())


def encloses(branch: str | None, other: str | None) -> bool:
    return not branch or f"{other}.".startswith(f"{branch}.")
