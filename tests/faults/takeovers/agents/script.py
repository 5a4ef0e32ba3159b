"""What both agents do for a prompt, and their ledger. It needs only the standard library."""

import asyncio
import contextlib
import re
import sys
from dataclasses import dataclass

TOOL_SECONDS = 0.3
_PROMPT = re.compile(r"(c\d+t\d+) (plain|tool|ask) (\d+) ([\d.]+)")
_ENTRY = re.compile(r"ledger<(\w+) (\w+)>")


@dataclass(frozen=True)
class Script:
    """`plain` says its words. `tool` uses a tool half way. `ask` says them, and then asks for approval."""

    name: str
    kind: str
    count: int
    pause: float

    @classmethod
    def of(cls, prompt):
        """After a reseed the prompt may hold earlier ones too."""
        name, kind, count, pause = _PROMPT.findall(prompt)[-1]
        return cls(name, kind, int(count), float(pause))

    @property
    def prompt(self):
        return f"{self.name} {self.kind} {self.count} {self.pause}"

    @property
    def words(self):
        return [f"{self.name}w{index} " for index in range(self.count)]

    @property
    def halves(self):
        return self.words[: self.count // 2], self.words[self.count // 2 :]

    @property
    def question(self):
        return f"Do you approve {self.name}?"

    @property
    def approved(self):
        """That of the turn which brings the approval."""
        return Script(f"{self.name}yes", "plain", self.count, self.pause)

    def note(self, event):
        sys.stdout.write(f"ledger<{self.name} {event}>\n")
        sys.stdout.flush()

    @contextlib.contextmanager
    def noting_a_stop(self):
        try:
            yield
        except asyncio.CancelledError:
            self.note("stopped")
            raise

    async def use_tool(self):
        self.note("tool")
        await asyncio.sleep(TOOL_SECONDS)
        return f"result of {self.name}"


def read_ledger(log):
    """Each turn's entries in an engine's log, in order."""
    ledger = {}
    for name, event in _ENTRY.findall(log):
        ledger.setdefault(name, []).append(event)
    return ledger
