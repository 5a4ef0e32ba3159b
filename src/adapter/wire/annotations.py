"""Places a message's sources and files in its text."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from adapter.model.journal import Cited, Made

_WEB = ("http://", "https://")


@dataclass(frozen=True, slots=True)
class Annotation:
    start: int
    end: int
    about: Cited | Made

    @property
    def is_page(self) -> bool:
        """Whether a client may make a link of it. A model can cite `javascript:` too."""
        return isinstance(self.about, Cited) and self.about.url[:8].lower().startswith(_WEB)


def placed(
    deltas: Sequence[str], parted: Sequence[int], gap: int, marks: Sequence[tuple[int, Cited | Made]]
) -> list[Annotation]:
    """Places each mark, which comes with the number of deltas before it. One with no span goes at the end.

    The deltas in `parted` begin with `gap` characters of our own, which an engine's offsets do not count.
    """
    reach = [0, *itertools.accumulate(map(len, deltas))]
    gaps_at = [reach[index] - gap * count for count, index in enumerate(parted)]

    def annotations() -> Iterator[Annotation]:
        for seen, about in marks:
            start = end = reach[-1]
            if isinstance(about, Cited) and about.back is not None:
                own_end = reach[seen] - gap * bisect.bisect_left(parted, seen) - about.back
                if own_end > 0:
                    own_start = max(own_end - about.length, 0)
                    end = own_end + gap * bisect.bisect_left(gaps_at, own_end)
                    start = min(own_start + gap * bisect.bisect_right(gaps_at, own_start), end)
                about = Cited(about.url, about.title)
            yield Annotation(start, end, about)

    return list(dict.fromkeys(annotations()))
