"""Patterns that run on a caller's text. RE2 takes linear time, whatever the pattern and the text."""

import functools
from typing import Any


@functools.lru_cache(maxsize=256)
def compiled(pattern: str) -> Any:
    """Compiles a pattern for UTF-8 bytes. On a str the library mostly counts characters."""
    import re2

    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        raise ValueError(f"not valid RE2: {error.args[0].decode()}") from None
