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
        """Their own, or one of the shared bucket whose `safety_identifier` is their name."""
        if not self.user:
            return self.owns(threads)
        is_named = or_(threads.c.end_user == self.user, threads.c.safety_identifier == self.user)
        return and_(threads.c.key_name == self.key, threads.c.end_user.in_([self.user, ""]), is_named)
