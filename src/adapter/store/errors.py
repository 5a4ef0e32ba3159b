"""The store's exceptions. No driver's error leaves it."""


class StoreError(Exception):
    """The database cannot be opened, read or written."""


class Conflict(Exception):
    """A thread changed between the plan and its write. Nothing was written; plan again."""


class NotBrief(Exception):
    """A read that began as a brief one has met something large. `Database.peek` catches it."""
