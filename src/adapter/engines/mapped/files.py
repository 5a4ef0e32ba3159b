"""A turn's files, as expressions see them. Their bytes stay in the store until the request is sent."""

import secrets
from collections.abc import Sequence
from typing import Any

from adapter.engines.transport.body import Base64, Multipart
from adapter.expressions.language import ExpressionError
from adapter.model.events import as_text
from adapter.model.turn import Attachment

MEMBERS = ("name", "media_type", "size", "base64", "data_url", "content", "upload")


class Files:
    """An expression gets an unguessable mark in place of each form of a file's bytes."""

    def __init__(self, attachments: Sequence[Attachment]) -> None:
        self._mark = secrets.token_hex(16) if attachments else ""
        self._marked: dict[str, Base64 | Attachment] = {}
        self.values: list[dict[str, Any]] = [
            {
                "name": file.filename,
                "media_type": file.media_type,
                "size": file.size,
                "base64": self._hold(Base64(file)),
                "data_url": self._hold(Base64(file, data_url=True)),
                "content": self._hold(file),
                "upload": None,
            }
            for file in attachments
        ]

    def in_json(self, value: Any) -> Any:
        if not self._mark:
            return value
        if isinstance(value, dict):
            return {key: self.in_json(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.in_json(inner) for inner in value]
        if not isinstance(value, str):
            return value
        file = self._marked.get(value)
        return file if isinstance(file, Base64) else self._unmarked(value)

    def in_form(self, table: dict[str, Any]) -> Multipart:
        """A list of files repeats its field. Any other value that is not a string goes as JSON text."""
        fields: list[tuple[str, str | Attachment]] = []
        for name, value in table.items():
            items = value if isinstance(value, list) else [value]
            found = [self._marked.get(item) for item in items if isinstance(item, str)]
            if files := [file for file in found if isinstance(file, Attachment)]:
                fields += [(name, file) for file in files]
            elif value is not None:
                fields.append((name, self._unmarked(as_text(value))))
        return Multipart(fields)

    def _hold(self, file: Base64 | Attachment) -> str:
        mark = f"{self._mark}-{len(self._marked)}"
        self._marked[mark] = file
        return mark

    def _unmarked(self, text: str) -> str:
        if self._mark and self._mark in text:
            raise ExpressionError(
                "a file must be a whole value: its `base64` or `data_url` in `body`, its `content` in `form`"
            )
        return text
