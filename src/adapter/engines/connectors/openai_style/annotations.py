"""An OpenAI-style server's annotations, as citations."""

from collections.abc import Iterator
from typing import Any

from adapter.engines.answer.think_tags import ThinkTags
from adapter.engines.toolkit.loose_json import string
from adapter.model.events import Citation


def citations_in(annotations: Any) -> Iterator[Citation]:
    """Yields the citations. Chat Completions nests under the type what Responses has beside it."""
    for annotation in annotations if isinstance(annotations, list) else ():
        match annotation:
            case {"url_citation": dict(page)} | ({"type": "url_citation"} as page):
                start, end = _place(page.get("start_index")), _place(page.get("end_index"))
                yield Citation(string(page.get("url")), string(page.get("title")), start, end)
            case {"file_citation": dict(file)} | ({"type": "file_citation"} as file):
                name = string(file.get("filename"))
                yield Citation(string(file.get("file_id")), name, end=_place(file.get("index")))


def moved(citation: Citation, by: int, message: str | None = None) -> Citation:
    if not citation.end:  # servers that know no span send zeros
        return Citation(citation.url, citation.title, message=message)
    start = None if citation.start is None else citation.start + by
    return Citation(citation.url, citation.title, start, citation.end + by, message)


def thought_size(text: str) -> int:
    """How many characters `think_tags` takes from the start of a text. The server has counted them."""
    tags = ThinkTags()
    return len(text) - len(tags.split(text)[1]) - len(tags.close()[1])


def _place(value: Any) -> int | None:
    return value if type(value) is int else None
