"""A request's query parameters, by type."""

import datetime
import re
from urllib.parse import parse_qs

from adapter.model.errors import ApiError

_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,18}")


class Query:
    __slots__ = ("_values",)

    def __init__(self, raw: bytes) -> None:
        try:
            self._values = parse_qs(raw.decode(), errors="strict") if raw else {}
        except UnicodeDecodeError:
            raise ApiError(400, "invalid_value", "The query must be percent-encoded UTF-8.") from None

    def text(self, name: str) -> str | None:
        values = self._values.get(name)
        if values and len(set(values)) > 1:
            raise invalid(name, "given only once")
        return values[0] if values else None

    def choice(self, name: str, *choices: str) -> str | None:
        value = self.text(name)
        if value and value.lower() not in choices:
            raise invalid(name, " or ".join(choices))
        return value and value.lower()

    def number(self, name: str, least: int, most: int) -> int | None:
        value = self.text(name)
        if value is None:
            return None
        if not (_WHOLE_NUMBER.fullmatch(value) and least <= int(value) <= most):
            raise invalid(name, f"a whole number from {least} to {most}")
        return int(value)

    def date(self, name: str) -> datetime.date | None:
        value = self.text(name)
        try:
            return datetime.date.fromisoformat(value) if value else None
        except ValueError:
            raise invalid(name, "a date such as 2026-01-31") from None

    def limit(self, default: int = 20, most: int = 100) -> int:
        return self.number("limit", 1, most) or default

    def newest_first(self) -> bool:
        return self.choice("order", "asc", "desc") != "asc"


def invalid(name: str, wanted: str) -> ApiError:
    return ApiError(400, "invalid_value", f"`{name}` must be {wanted}.", name)
