"""One reply of an agent: any number of partial events, and then the whole event that stands for them."""

from typing import Any

import msgspec

from adapter.config.agent import AgentSettings
from adapter.engines.answer.file_line import file_line
from adapter.engines.connectors.adk import grounding, meanings
from adapter.engines.connectors.adk.shapes import File, Part, Sent
from adapter.engines.toolkit.inline_files import made_file
from adapter.model.events import Citation, Event, MadeFile, Reasoning, Text, WholeText, as_text

PLANNER_TAG = "/*"
FENCE = "```"


class AgentReply:
    """One agent's reply. Its text is cut into messages at each file and each piece of code that was run."""

    def __init__(
        self, name: str, first: Sent, settings: AgentSettings, *, shown: bool, planned: bool
    ) -> None:
        """`name` is unique in the turn. `planned` says that a planner has been seen at work in this run."""
        self.shown = shown
        """Whether it is known to be part of the answer. If not, its partial events are passed over."""
        self.planned = planned
        self.first = first
        self.usage: Any = None
        """A callback that replaces the whole event drops its usage, which a partial one also had."""
        self.has_finish_reason = False
        self._name = name
        self._settings = settings
        self._files: list[Event] = []
        """Those of partial events. They wait, since the whole event has them again, or withdraws them."""
        self._streamed: list[list[str]] = [[]]
        self._thoughts: list[str] = []
        self._opening = ""

    def more(self, parts: list[Part]) -> list[Event]:
        events: list[Event] = []
        for part in parts if self.shown else ():
            message = self._message(len(self._streamed) - 1)
            if part.thought:
                if part.text:
                    self._thoughts.append(part.text)
                    events.append(Reasoning(part.text))
            elif part.text:
                if len(self._opening) < len(PLANNER_TAG):
                    self._look_for_planner(part.text)
                self._streamed[-1].append(part.text)
                events.append(Text(part.text, message, self._tentative, self.first.author))
            elif apart := self._apart(part, len(self._streamed)):
                events.append(WholeText(message, tentative=self._tentative))
                (self._files if isinstance(apart[0], MadeFile) else events).extend(apart)
                self._streamed += ([], [])
        return events

    def whole(self, sent: Sent) -> list[Event]:
        """What the reply finally is, which a callback, a planner or a schema may have changed."""
        events: list[Event] = []
        self.has_finish_reason |= bool(sent.finish_reason)
        if not self._thoughts:
            events += (Reasoning(part.text) for part in sent.parts if part.thought and part.text)
        cited = self._citations(sent)
        texts: list[str] = []
        index = 0
        for part in sent.parts:
            if part.thought:
                continue
            if part.text:
                texts.append(part.text)
            elif apart := self._apart(part, index + 1):
                events += self._settle(index, self._before(part, index, "".join(texts)))
                events += (*cited.get(self._message(index), ()), *apart)
                texts, index = [], index + 2
        text = "".join(texts)
        final = text if self._said(index) else _with_output(text, sent)
        events += self._settle(index, final)
        for citation in cited.get(self._message(index), ()):
            events.append(
                citation if final == text else msgspec.structs.replace(citation, start=None, end=None)
            )
        return events + self.withdrawn(index + 1)

    def ended(self) -> list[Event]:
        """Lets what was streamed stand."""
        return [*(WholeText(self._message(index)) for index in range(len(self._streamed))), *self._files]

    def withdrawn(self, start: int = 0) -> list[Event]:
        return [WholeText(self._message(index), "") for index in range(start, len(self._streamed))]

    @property
    def _tentative(self) -> bool:
        return self.planned or self._opening == PLANNER_TAG[0]

    def _message(self, index: int) -> str:
        return f"{self._name}.{index}"

    def _citations(self, sent: Sent) -> dict[str, list[Citation]]:
        """The event's citations, by message."""
        if sent.grounding_metadata is None:
            return {}
        places, index, start = {}, 0, 0
        for number, part in enumerate(sent.parts):
            if part.text and not part.thought:
                places[number] = grounding.Place(self._message(index), start, part.text)
                start += len(part.text)
            elif part.stands_apart and not part.thought:
                index, start = index + 2, 0
        cited: dict[str, list[Citation]] = {}
        for citation in grounding.citations(sent.grounding_metadata, places) if places else ():
            cited.setdefault(citation.message or "", []).append(citation)
        return cited

    def _look_for_planner(self, text: str) -> None:
        """A planner's notes open with a tag. ADK strips a whole tag, and calls that one piece a thought."""
        self._opening += text[: len(PLANNER_TAG)] if self._opening else text.lstrip()[: len(PLANNER_TAG)]
        stripped = len(self._thoughts) == 1 and self._thoughts[0][0].isspace()
        self.planned |= stripped or self._opening.startswith(PLANNER_TAG)

    def _said(self, index: int) -> str:
        return "".join(self._streamed[index]) if index < len(self._streamed) else ""

    def _settle(self, index: int, text: str) -> list[Event]:
        known = index < len(self._streamed) and (self._streamed[index] or index + 1 < len(self._streamed))
        message = self._message(index)
        # A callback also replaces a reply that broke off. Only Gemini's pieces, which have usage, show that.
        broke_off = self.usage and not self.has_finish_reason
        is_replaced = not (broke_off or text.startswith(self._said(index).rstrip()))
        ending: list[Event] = [WholeText(message, tentative=self._tentative)] if is_replaced else []
        return [*ending, WholeText(message, text, step=self.first.author)] if text or known else []

    def _before(self, part: Part, index: int, text: str) -> str:
        """A code executor moves a closing block of code out of the text, which withdraws nothing."""
        said, code = self._said(index), (part.executable_code or {}).get("code")
        moved = code and said.startswith(text + FENCE) and said.rstrip().endswith(f"{code}\n{FENCE}")
        return said if moved and not self._tentative else text

    def _apart(self, part: Part, index: int) -> list[Event]:
        """The events of a part that is no text. A result gets its call's id from the run's reader."""
        if file := part.inline_data or part.file_data:
            return [self._file(file, index)]
        if part.executable_code is not None:
            return [meanings.code_call(self._message(index), part.executable_code)]
        if part.code_execution_result is not None:
            return [
                meanings.code_result(
                    self._message(index - 2) if index > 1 else "", part.code_execution_result
                )
            ]
        return []

    def _file(self, file: File, index: int) -> Event:
        if file.file_uri and not file.file_uri.startswith("data:"):
            return WholeText(
                self._message(index), file_line(file.display_name or file.mime_type, file.file_uri)
            )
        return made_file(self._settings, file.display_name, file.mime_type, file.file_uri or file.data or "")


def _with_output(text: str, sent: Sent) -> str:
    """The text, or for an agent with a schema its validated output, which may have filled in defaults."""
    if sent.output is None or not text or (sent.content and sent.content.role != "model"):
        return text
    return text if says(text, sent.output) else as_text(sent.output)


def says(text: str, output: Any) -> bool:
    """Whether the text is the output, or its JSON."""
    if isinstance(output, str):
        return text.strip() == output.strip()
    try:
        return bool(msgspec.json.decode(text) == output)
    except (msgspec.DecodeError, RecursionError):
        return False
