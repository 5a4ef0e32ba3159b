"""The store's exceptions. No driver's error leaves it."""


class StoreError(Exception):
    """The database cannot be opened, read or written."""


class Conflict(Exception):
    """A thread changed between the plan and its write. Nothing was written; plan again."""

    def __init__(self, step: object = None) -> None:
        self.step = step
        """The step that failed, if it was a `Condition`'s."""


class NotBrief(Exception):
    """A read that began as a brief one has met something large. `Database.peek` catches it."""
