"""From an RE2 pattern to one for the beginnings of its matches. RE2 has no partial matching of its own."""

import re

_TOKEN = re.compile(
    r"""
      \\Q (?P<quoted> .*? ) (?: \\E | \Z )
    | (?P<structure>
        \(\?P?<[^>]*> | \(\?[imsU-]*[:)] | [()|*+?]
      | \{ (?:0|[1-9][0-9]*) (?: , (?:0|[1-9][0-9]*)? )? \}
      )
    | \[ \^?+ \]?+ (?: \[:\^?[a-z]+:\] | \\. | [^\]] )*+ \]
    | \\[pPx] \{ [^}]* \} | \\[pP] . | \\x .. | \\[0-7]{1,3} | \\. | .
    """,
    re.VERBOSE | re.DOTALL,
)


def beginnings(pattern: str) -> str:
    """A pattern that matches what this one does, and any start of that with which a text ends.

    The end of the text may stand for each character and each assertion, and so for all that follows it.
    """
    return f"(?:{_TOKEN.sub(_or_the_end, pattern)})"


def _or_the_end(token: re.Match[str]) -> str:
    if token["structure"]:
        return token[0]
    atoms = [token[0]] if token["quoted"] is None else [rf"\x{{{ord(each):x}}}" for each in token["quoted"]]
    return "".join(rf"(?:{atom}|\z)" for atom in atoms)
