"""AG2's `AGUIStream`. It holds a paused run in memory for some minutes, and keeps nothing else."""

from collections.abc import Sequence

from msgspec.structs import replace

from adapter.engines.connectors.ag_ui.dialects.plain import Dialect, Resume
from adapter.engines.connectors.ag_ui.shapes import Interrupt, Sent
from adapter.model.events import Pause
from adapter.model.turn import Answer

# It offers an "Always", which a yes or a no cannot give.
_STOCK_QUESTION = "Agent wants to call the tool:"


class Ag2(Dialect):
    name = "ag2"
    ignores_lost_resume = True

    @staticmethod
    def recognises(sent: Sent) -> bool:
        match sent.outcome:
            case {"interrupts": [{"metadata": {"ag2": _}}, *_]}:
                return True
        return False

    def pause(self, interrupt: Interrupt) -> Pause:
        pause = super().pause(interrupt)
        if pause.question.startswith(_STOCK_QUESTION) and self.course.calls.known(pause.call_id):
            pause = replace(pause, question="")
        return replace(pause, token=pause.token | {"metadata": interrupt.metadata})

    @classmethod
    def resume(cls, answers: Sequence[Answer]) -> Resume | None:
        """Each entry gives back its interrupt's proof, which a server may demand."""
        if resume := super().resume(answers):
            for entry, answer in zip(resume.entries, answers, strict=True):
                entry["metadata"] = answer.pause.token["metadata"]
        return resume
