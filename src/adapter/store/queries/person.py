"""Which rows are one end user's, for an erasure or an export."""

import msgspec
from sqlalchemy import ColumnElement, Table, and_, or_

from adapter.model.turn import engine_user
from adapter.store.schema.tables import threads


class Person(msgspec.Struct, frozen=True):
    key: str
    user: str
    """Empty for the key's shared bucket."""

    @property
    def id(self) -> str:
        """The one that engines are given for them. It holds no name."""
        return engine_user(self.key, self.user or None)

    def owns(self, table: Table) -> ColumnElement[bool]:
        return and_(table.c.key_name == self.key, table.c.end_user == self.user)

    @property
    def has_thread(self) -> ColumnElement[bool]:
        return or_(self.owns(threads), self.is_named_in_thread) if self.user else self.owns(threads)

    @property
    def is_named_in_thread(self) -> ColumnElement[bool]:
        """Whether a thread of the key's shared bucket has their name as its `safety_identifier`."""
        # As expressions, or the planner might read the whole bucket by the index of owners.
        is_shared = and_(threads.c.key_name.concat("") == self.key, threads.c.end_user.concat("") == "")
        return and_(threads.c.safety_identifier == self.user, is_shared)
