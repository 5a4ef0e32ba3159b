"""The overview's figures for some turns, and the form in which those of a period are stored."""

import math
from collections.abc import Collection

import msgspec

from adapter.store.records import RUNNING

BINS_PER_DOUBLING = 8


class Tally(msgspec.Struct, omit_defaults=True, gc=False):
    turns: int = 0
    failed: int = 0
    cancelled: int = 0
    running: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    first_delta: dict[int, int] = {}
    """How many turns fell in each bin. Bin N is around 2 ** (N / BINS_PER_DOUBLING) milliseconds."""
    failed_hours: set[int] = set()
    """The hours of the UTC day in which the failed turns began, so that they are quickly found."""
    backends: dict[str, "Tally"] = {}
    """The same figures, for the turns that ended on each backend."""

    @staticmethod
    def of_alike(turns: int, status: str, millis: float | None, read: int, written: int) -> "Tally":
        """The tally of turns that have one status, and took as long to their first text."""
        return Tally(
            turns=turns,
            failed=turns * (status == "failed"),
            cancelled=turns * (status == "cancelled"),
            running=turns * (status == RUNNING),
            input_tokens=read,
            output_tokens=written,
            first_delta={} if millis is None else {round(math.log2(millis or 1) * BINS_PER_DOUBLING): turns},
        )

    def add(self, other: "Tally") -> None:
        self.turns += other.turns
        self.failed += other.failed
        self.cancelled += other.cancelled
        self.running += other.running
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.failed_hours |= other.failed_hours
        bins = self.first_delta
        for number, count in other.first_delta.items():
            bins[number] = bins.get(number, 0) + count
        if other.backends:
            add_by_name(self.backends, other.backends)

    def first_delta_seconds(self, quantile: float) -> float | None:
        rank = quantile * sum(self.first_delta.values())
        for number, count in sorted(self.first_delta.items()):
            rank -= count
            if rank <= 0:
                return math.pow(2, number / BINS_PER_DOUBLING) / 1000
        return None


class Whole(Tally, gc=False):
    """All of an agent's turns in a period. Those that an earlier format deleted are in no key's part."""

    keys: msgspec.Raw = msgspec.Raw()
    """A `Tally` for each key, left as JSON until it is wanted. Formats before 0004 did not store it."""


ByAgent = dict[str, Tally]
Period = dict[str, Whole]
decode_period = msgspec.json.Decoder(Period).decode
_decode_parts = msgspec.json.Decoder(dict[str, Tally]).decode
_split_parts = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_part = msgspec.json.Decoder(Tally).decode


class Adding:
    """Makes a period of turns, or of shorter periods."""

    def __init__(self) -> None:
        self._wholes: Period = {}
        self._parts: dict[str, dict[str, Tally]] = {}

    def add_turns(self, agent: str, key: str | None, tally: Tally) -> None:
        self._add(agent, tally, {} if key is None else {key: tally})

    def add_period(self, period: Period) -> None:
        for agent, whole in period.items():
            self._add(agent, whole, _decode_parts(whole.keys))

    def take_wholes(self, earlier: Period) -> None:
        """Takes the sums that an earlier format kept, since they also hold turns that it removed later."""
        for agent, whole in earlier.items():
            whole.failed_hours = self._wholes.get(agent, whole).failed_hours
            self._wholes[agent] = whole

    def period(self) -> Period:
        for agent, whole in self._wholes.items():
            whole.keys = msgspec.Raw(msgspec.json.encode(self._parts.get(agent, {})))
        return self._wholes

    def _add(self, agent: str, whole: Tally, parts: dict[str, Tally]) -> None:
        if agent not in self._wholes:
            self._wholes[agent], self._parts[agent] = Whole(), {}
        self._wholes[agent].add(whole)
        add_by_name(self._parts[agent], parts)


def add_by_name(total: dict[str, Tally], more: dict[str, Tally]) -> None:
    for name, tally in more.items():
        if name not in total:
            total[name] = Tally()
        total[name].add(tally)


def has_keys(period: Period) -> bool:
    return all(whole.keys for whole in period.values())


def of_keys(period: Period, keys: Collection[str] | None) -> ByAgent:
    """The part of a period that is those keys'. None is the whole."""
    if keys is None:
        return dict(period)
    found: ByAgent = {}
    for agent, whole in period.items():
        for key, part in _split_parts(whole.keys).items():
            if key in keys:
                add_by_name(found, {agent: _decode_part(part)})
    return found
