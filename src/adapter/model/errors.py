"""Errors that name their cause to a caller or an operator."""

from collections.abc import Mapping
from typing import TypeVar

E = TypeVar("E", bound=BaseException)


class ConfigError(Exception):
    """A config that cannot be used. The message names the setting."""


class ApiError(Exception):
    """A request that is refused. It becomes OpenAI's error object."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        param: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message
        self.param = param
        self.headers = headers or {}


def not_found(kind: str, param: str | None = None) -> ApiError:
    """The same words for what belongs to someone else as for what never existed."""
    return ApiError(
        404,
        f"{kind}_not_found",
        f"No such {kind}. It is only found with the same key and the same `user` that made it.",
        param,
    )


def without_frames(error: E) -> E:
    """An error that is no fault of ours, and so needs no traceback, nor do its causes.

    A traceback is easily part of a cycle, which would keep a request's data until the collector came by.
    """
    each: BaseException | None = error
    while each and each.__traceback__:
        each.__traceback__ = None
        each = each.__cause__ or each.__context__
    return error
