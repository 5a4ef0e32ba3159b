"""A file's name and media type, as they are safe in a header."""

import mimetypes
import re

UNKNOWN_TYPE = "application/octet-stream"
FILENAME_CHARACTERS = 1024
_MEDIA_TYPE = re.compile(r"[a-z0-9][-a-z0-9!#$&^_.+]{0,126}/[a-z0-9][-a-z0-9!#$&^_.+]{0,126}")


def media_type(declared: str | None, filename: str) -> str:
    """The declared type if it says anything, else by the name's ending."""
    if declared and declared != UNKNOWN_TYPE and _MEDIA_TYPE.fullmatch(declared):
        return declared
    ending = filename.rpartition(".")[2]
    guessed = mimetypes.guess_type(f"file.{ending}")[0] if ending.isalnum() else None  # it parses a URL
    return guessed or UNKNOWN_TYPE


def default_name(kind: str) -> str:
    return ("image" if kind.startswith("image/") else "file") + (mimetypes.guess_extension(kind) or "")


def of_made_file(filename: str, declared: str) -> tuple[str, str]:
    """The name and type of a file that a model may have named. Clients save it, so it keeps no folder."""
    last = filename[-FILENAME_CHARACTERS:].replace("\\", "/").rpartition("/")[2]
    name = "".join(filter(str.isprintable, last)).strip()
    kind = media_type(declared.partition(";")[0].strip().lower(), name)
    return name if name.strip(".") else default_name(kind), kind
