"""The only exceptions that leave the store."""


class StoreError(Exception):
    """The database cannot be opened, read or written."""


class Conflict(Exception):
    """A thread changed between the plan and its write. Nothing was written; plan again."""
