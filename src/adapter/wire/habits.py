"""The stock clients that would send a turn again after its tools may have run, and how each is stopped.

Each is recognised by its request, and told of the end in a way that it takes as final. All others get
the usual events. Nothing here is stored, so a later read of the response is the same for everyone.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from adapter.model.journal import End, Status
from adapter.wire.output import Output

_SDK_TIMEOUT_SECONDS = 600
_UNFINISHED = {
    None: ("turn_cancelled", "The turn was cancelled."),
    "max_output_tokens": ("answer_incomplete", "A token limit cut the agent's answer off."),
    "content_filter": ("answer_incomplete", "A content filter cut the agent's answer off."),
}


@dataclass(frozen=True, slots=True)
class Habits:
    ignores_comments: bool = False
    """Its idle timer counts only events, and neither comment lines nor pings."""
    repeats_server_errors: bool = False
    """It reads only `response.failed`, and takes few of the codes there as final."""
    repeats_raised_errors: bool = False
    """It takes what the SDK raises before any text for a broken connection."""
    fails: tuple[Status, ...] = ()
    """The endings that must reach it as a failure, or it would send the turn again."""
    fails_without_text: tuple[Status, ...] = ()
    """The same, for a turn with no final text, which it might also take for an empty answer."""

    @property
    def needs_failure(self) -> bool:
        """Whether it would send the turn again after an `error` event that no `response.failed` follows."""
        return self.repeats_server_errors or self.repeats_raised_errors

    def end_of(self, output: Output) -> End:
        """The end of a turn, as this client is told it."""
        end = output.end
        assert end
        if end.status in self.fails or (end.status in self.fails_without_text and not output.has_final_text):
            code, cause = _UNFINISHED[end.cut_off]
            return End("failed", end.at, code, f"{cause} The agent's tools may have run.")
        return end


USUAL = Habits()
CODEX = Habits(ignores_comments=True, repeats_server_errors=True, fails=("cancelled", "incomplete"))
LIVEKIT = Habits(repeats_raised_errors=True, fails_without_text=("cancelled", "incomplete"))
PYDANTIC_AI = Habits(fails_without_text=("cancelled",))


def habits_of(body: dict[str, Any], headers: Mapping[str, str]) -> Habits:
    agent = headers.get("user-agent", "")
    if "x-codex-turn-metadata" in headers or headers.get("originator", "").startswith("codex"):
        return CODEX
    if agent.startswith("pydantic-ai/"):
        return PYDANTIC_AI
    if agent.startswith("LiveKit Agents/") or (agent.startswith("Async") and _is_like_livekit(body, headers)):
        return LIVEKIT
    return USUAL


def _is_like_livekit(body: dict[str, Any], headers: Mapping[str, str]) -> bool:
    """Whether a request streams, lists tools and has a short time-out, as LiveKit's do. It gives no name.

    Another program that does so still gets the SDK's usual error for a failed turn, one event later.
    """
    seconds = headers.get("x-stainless-read-timeout", "").partition(".")[0]
    is_short = seconds.isdecimal() and len(seconds) < 4 and int(seconds) < _SDK_TIMEOUT_SECONDS
    return is_short and body.get("stream") is True and "input" in body and "tools" in body
