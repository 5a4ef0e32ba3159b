"""A reply's grounding as citations. Gemini counts UTF-8 bytes within a part; the adapter, characters."""

from collections import defaultdict
from dataclasses import dataclass

from adapter.engines.connectors.adk.shapes import Grounding, Segment
from adapter.model.events import Citation

# Each reads the whole reply.
MOST_SEARCHES = 64

Span = tuple[int | None, int | None, str]


@dataclass(frozen=True, slots=True)
class Place:
    """Where a part's text stands in the answer."""

    message: str
    start: int
    text: str


def citations(grounding: Grounding, places: dict[int, Place]) -> list[Citation]:
    """Gives the sources. `places` has each part that is spoken text, by its index, and is not empty."""
    chunks, supports = grounding.grounding_chunks or [], grounding.grounding_supports or []
    spans = _spans([support.segment or Segment() for support in supports], places)
    cited: list[Citation] = []
    unused = dict(enumerate(chunks))
    for support, span in zip(supports, spans, strict=True):
        for index in support.grounding_chunk_indices or ():
            if 0 <= index < len(chunks):
                unused.pop(index, None)
                url, title = chunks[index].url_and_title
                cited.append(Citation(url, title, *span))
    last = places[max(places)].message
    for chunk in unused.values():  # with no supports at all, a search's pages stand for the whole reply
        cited.append(Citation(*chunk.url_and_title, message=last, retrieved=bool(supports or not chunk.web)))
    return list(dict.fromkeys(cited))


def _spans(segments: list[Segment], places: dict[int, Place]) -> list[Span]:
    """Places each segment by its text, since ADK joins parts and passes on an inner agent's grounding."""
    first, last = min(places), max(places)
    indexes = [index if (index := each.part_index or 0) in places else first for each in segments]
    offsets: dict[int, set[int]] = defaultdict(set)
    for index, segment in zip(indexes, segments, strict=True):
        offsets[index] |= {segment.start_index or 0, segment.end_index or 0}
    characters = {index: _characters(places[index].text, wanted) for index, wanted in offsets.items()}
    spans: list[Span] = []
    searches = 0
    for index, segment in zip(indexes, segments, strict=True):
        place, known, words = places[index], characters[index], segment.text
        start, end = known.get(segment.start_index or 0), known.get(segment.end_index or 0)
        span: Span = (None, None, places[last].message)
        if start is not None and end and (not words or _holds(place.text, start, end, words)):
            span = (place.start + start, place.start + end, place.message)
        elif words and (searches := searches + 1) <= MOST_SEARCHES:
            span = _search(words, places) or span
        spans.append(span)
    return spans


def _characters(text: str, offsets: set[int]) -> dict[int, int]:
    """Maps each offset in bytes that is within the text and cuts no character to one in characters."""
    data, known = text.encode(), {}
    before = count = 0
    for offset in sorted(offsets):
        if 0 <= offset <= len(data) and (offset == len(data) or data[offset] & 0xC0 != 0x80):
            count += len(data[before:offset].decode())
            known[offset], before = count, offset
    return known


def _holds(text: str, start: int, end: int, words: str) -> bool:
    return end - start == len(words) and text.startswith(words, start)


def _search(words: str, places: dict[int, Place]) -> Span | None:
    for place in places.values():
        if (found := place.text.find(words)) >= 0:
            return place.start + found, place.start + found + len(words), place.message
    return None
