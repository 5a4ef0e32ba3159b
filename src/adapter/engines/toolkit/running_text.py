"""What a run has said so far, so that a snapshot or a final result can be told from it."""

from adapter.engines.toolkit.same_words import rest_of, squeezed
from adapter.model.events import Break, Event, Text, WholeText


class RunningText:
    """Each method gives the events that say what is new. What may be shown is the `AnswerKeeper`'s to say."""

    def __init__(self) -> None:
        self.any = False
        self.step = ""
        """The node or agent that is writing."""
        self._messages: list[list[str]] = [[]]  # their pieces; a break or a tool call begins the next
        self._snapshot_from = 0
        self._has_tentative = self._ends_at_call = False

    def more(self, delta: str, tentative: bool) -> list[Event]:
        if not delta:
            return []
        self.any, self._ends_at_call = True, False
        self._has_tentative |= tentative
        self._messages[-1].append(delta)
        return [Text(delta, "", tentative, self.step)]

    def tool_call(self) -> None:
        self._ends_at_call = True
        self._next_message()

    def break_(self) -> list[Event]:
        if not any(self._messages[self._snapshot_from :]):
            return []
        self._next_message()
        self._snapshot_from = len(self._messages) - 1
        return [Break()]

    def has(self, snapshot: str) -> bool:
        """Whether it holds nothing new. One that is only shorter has come late."""
        return "".join(self._texts(self._snapshot_from)).startswith(snapshot)

    def snapshot(self, text: str, tentative: bool) -> list[Event]:
        """All the text since the last break."""
        said = "".join(self._texts(self._snapshot_from))
        if (rest := rest_of(said, text)) is not None:
            return self.more(rest, tentative)
        self._messages[self._snapshot_from :] = [[text]]
        self._has_tentative, self._ends_at_call = self._has_tentative or tentative, False
        return [WholeText(None, "\n\n".join(self._texts()), tentative, self.step)]

    def final(self, text: str, tentative: bool) -> list[Event]:
        """Adds to what was said, and never takes from it."""
        return self.more(rest_of("".join(self._texts()), text) or "", tentative)

    def closing(self, text: str, tentative: bool) -> list[Event]:
        """A message that may have been streamed already. If it was not, it is the next one."""
        said, words = [squeezed(message) for message in self._texts()], squeezed(text)
        if not words or words in said or words == "".join(said):
            return []
        return self.break_() + self.more(text, tentative)

    def result(self, text: str, tentative: bool) -> list[Event]:
        """Takes a final result. It often leaves out words before a call, so earlier messages can stand."""
        if not text.strip():
            return []
        said = [message for message in self._texts() if message.strip()]
        candidates = [said, said[-1:], []] if self._ends_at_call else [said, said[-1:]]
        for messages in [] if self._has_tentative else candidates:
            if (rest := rest_of("".join(messages), text)) is not None:
                return self.more(rest, tentative)
        return self.replace(text, tentative)

    def replace(self, text: str, tentative: bool) -> list[Event]:
        self._messages, self._snapshot_from, self.any = [[text] if text else []], 0, bool(text)
        self._has_tentative, self._ends_at_call = tentative, False
        return [WholeText(None, text, tentative, self.step)]

    def _next_message(self) -> None:
        if self._messages[-1]:
            self._messages.append([])

    def _texts(self, start: int = 0) -> list[str]:
        messages = [pieces for pieces in self._messages[start:] if pieces]
        for pieces in messages:
            pieces[:] = ["".join(pieces)]
        return [pieces[0] for pieces in messages]
