"""What every table of the config shares."""

from pathlib import Path
from typing import Annotated, Any

import msgspec

Count = Annotated[int, msgspec.Meta(gt=0)]
Seconds = Annotated[float, msgspec.Meta(gt=0, le=10**8)]
Name = Annotated[str, msgspec.Meta(min_length=1)]
DECODED_LATER = {"decoded": "later"}
Undecoded = Annotated[Any, msgspec.Meta(extra=DECODED_LATER)]
"""A table that is given to the loader's `convert` later, once its class is known."""


class Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table that refuses unknown settings. A `ValueError` in `__post_init__` stops the start."""


FilePath = Path
"""A setting of this type is resolved against the config file's folder."""
