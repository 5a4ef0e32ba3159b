"""An engine's error as one line for a list. The cause comes first, since a row may cut the line's end."""

import re

LINE_CHARACTERS = 240
_STATUS = re.compile("HTTP [0-9]{3}: ")
_TRACEBACK = re.compile(r'Traceback|^ +File "')
_FRAME = re.compile(r"^(?:\s+at \S|\s+\.\.\. [0-9]+ more|\s*\+-)")
_GROUP_MARGIN = re.compile(r"^ *\| ?")
_MESSAGE_FIELD = re.compile(r'"(?:message|detail|error)"\s*:\s*"((?:[^"\\]|\\.)+)"')


def one_line(error: str) -> str:
    status = match[0] if (match := _STATUS.match(error)) else ""
    error = error.removeprefix(status)
    if error.startswith(("{", "[")):
        error = _said_in_json(error)
    line = status + " ".join(" ".join(_from_the_cause(error.splitlines())).split())
    if len(line) <= LINE_CHARACTERS:
        return line
    return f"{line[: LINE_CHARACTERS // 2]} … {line[-LINE_CHARACTERS // 2 :]}"


def _said_in_json(body: str) -> str:
    """A long body's messages alone, with their line breaks. It is not parsed, since it may have been cut."""
    said = "\n".join(_MESSAGE_FIELD.findall(body)) if len(body) > LINE_CHARACTERS else ""
    return (said or body).replace("\\n", "\n").replace('\\"', '"')


def _from_the_cause(lines: list[str]) -> list[str]:
    """Python names the cause after its last frame, Java after its last "Caused by", and the others first."""
    lines = [_GROUP_MARGIN.sub("", line) for line in lines if not _FRAME.match(line)]
    start, in_frames = 0, False
    for at, line in enumerate(lines):
        if _TRACEBACK.search(line):
            in_frames = True
        elif line.startswith("Caused by: ") or (in_frames and line[:1].isalpha()):
            start, in_frames = at, False
    return lines[start:]
