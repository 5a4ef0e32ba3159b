"""How an answer tells of a file that the engine made."""


def file_line(name: str | None, url: str | None = None) -> str:
    """A Markdown link if the file is kept somewhere, and otherwise a line that names it."""
    name = name or "file"
    if url and not url.startswith("data:"):
        return f"[{name}]({url})"
    return f"[The agent made a file, not shown: {name}]"
