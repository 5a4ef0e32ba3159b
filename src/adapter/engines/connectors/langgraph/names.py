"""What a node's name says of its job.

A summariser and a guard can be drawn with the same edges, and only their names tell them apart. A name
decides when text is shown, never which text is the answer.
"""

import functools
import re

_NAME_PART = re.compile("[A-Z]?[a-z]+|[A-Z]+")

TOOLS = ("tool", "action", "environment", "retriev")
PERSON = ("human", "approv", "confirm")
REVIEW = (
    *("review", "revis", "rewrit", "refine", "reflect", "critic", "critiq", "evaluat", "grade", "judge"),
    *("guard", "moderat", "redact", "censor", "filter", "safe", "valid", "verif", "check", "feedback"),
    *("block", "fix", "correct", "edit", "sanit", "pii", "secret", "sensitive"),
)
PLANNING = ("rout", "plan", "classif", "triage", "supervis", "orchestrat", "decide", "select")
CHORE = ("title", "memor", "remember", "logg", "metric", "audit", "trim", "prune")
TRIMMING = ("summar", "trim", "prune", "delete", "compact", "truncat", "forget", "window")
HISTORY = ("old", "history", "conversation")
ANSWERING = ("answer", "respon", "reply", "writ", "final", "generat", "synthes", "agent", "model", "chat")


def suggests(name: str, *jobs: tuple[str, ...]) -> bool:
    """Whether a word of the name begins like one of the jobs' words."""
    return any(word.startswith(job) for word in _words(name) for job in jobs)


@functools.lru_cache(maxsize=1024)
def _words(name: str) -> tuple[str, ...]:
    return tuple("logging" if word == "log" else word for word in map(str.lower, _NAME_PART.findall(name)))
