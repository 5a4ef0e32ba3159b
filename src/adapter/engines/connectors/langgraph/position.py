"""How far a run's stream has been read, so that it can be joined again with no event lost or doubled."""

import re

START = "-1"
# The development server gives all events of one millisecond the same id.
_MAY_BE_SHARED = re.compile(rb"\d{13}-0").fullmatch
_NUMBER = re.compile(rb"\d{1,20}").findall


class Position:
    def __init__(self) -> None:
        self.is_joined = False
        """Whether the server may now send events again. It can do so even after the id that it is given."""
        self._id = self._id_before = b""
        self._with_that_id: list[bytes] = []

    @property
    def is_known(self) -> bool:
        return bool(self._id)

    @property
    def last_event_id(self) -> str:
        after = self._id_before if _MAY_BE_SHARED(self._id) else self._id
        return after.decode() if after and after.isascii() else START

    def has_id(self, data: bytes) -> bool:
        """Whether the event that was just read came with an id."""
        return data in self._with_that_id

    def advance(self, event_id: bytes, data: bytes) -> bool:
        """Returns whether the event is new."""
        if event_id == self._id:
            if self.is_joined and data in self._with_that_id:
                return False
            self._with_that_id.append(data)
        elif self.is_joined and [] < _order(event_id) < _order(self._id):
            return False
        else:
            self._id_before, self._id, self._with_that_id = self._id, event_id, [data]
        return True


def _order(event_id: bytes) -> list[int]:
    """Only ids made of numbers have one."""
    return list(map(int, _NUMBER(event_id))) if event_id.replace(b"-", b"").isdigit() else []
