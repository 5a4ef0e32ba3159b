"""Replaces a pattern in a caller's words."""

import msgspec

from adapter.config.rules import Redact
from adapter.expressions import patterns
from adapter.model.errors import ConfigError
from adapter.model.offer import strings_in, with_strings
from adapter.turns.stage import Draft


class Redaction:
    def __init__(self, settings: Redact) -> None:
        try:
            self._pattern = patterns.compiled(settings.pattern)
        except ValueError as error:
            raise ConfigError(f"`pattern` is {error}") from None
        if self._pattern.search(b""):
            raise ConfigError("`pattern` matches an empty text, so it would match everywhere")
        self._replacement = settings.replacement.encode()

    def finds(self, draft: Draft) -> bool:
        texts = (draft.prompt, draft.instructions, *draft.reasons, *(said.text for said in draft.history))
        offered = strings_in([draft.tools, draft.format])
        return any(
            text and self._pattern.search(text.encode()) for text in (*texts, *draft.outputs, *offered)
        )

    def apply(self, draft: Draft) -> None:
        draft.prompt = self.text(draft.prompt)
        draft.instructions = self.text(draft.instructions)
        draft.reasons = [self.text(reason) for reason in draft.reasons]
        draft.history = [msgspec.structs.replace(said, text=self.text(said.text)) for said in draft.history]
        draft.outputs = [self.text(output) for output in draft.outputs]
        draft.tools = tuple(
            msgspec.structs.replace(
                tool,
                description=self.text(tool.description),
                parameters=with_strings(tool.parameters, self.text),
            )
            for tool in draft.tools
        )
        if wanted := draft.format:
            schema, description = with_strings([wanted.schema, wanted.description], self.text)
            draft.format = msgspec.structs.replace(wanted, schema=schema, description=description)
        if draft.system:  # it is stored, where it holds for later turns
            draft.system = self.text(draft.system)

    def text(self, text: str) -> str:
        source, result, position = text.encode(), bytearray(), 0
        for match in self._pattern.finditer(source) if source else ():
            start, end = match.span()
            if end > start:
                result += source[position:start] + self._replacement
                position = end
        return (result + source[position:]).decode(errors="replace") if position else text
