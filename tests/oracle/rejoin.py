"""Holds a LangGraph case's conversation while each of its runs has to be joined again."""

from dataclasses import replace

import pytest

from tests.oracle.compare import WAYS, compare

BREAKS = {
    "by-id": {"events_per_stream": 2},
    "from-the-start": {"events_per_stream": 2, "has_ids": False},
    "from-checkpoints": {"events_per_stream": 1, "has_ids": False, "forgotten": 1},
}
# Events that are sent again are the same for any graph, so a few cases stand for all there.
OF_EVENTS = ("tools", "approvals", "subgraph")


def each_break(cases):
    runs = [
        pytest.param(case, how, id=f"{case.name}-{how}")
        for case in cases
        for how in BREAKS
        if case.turns and (how == "from-checkpoints" or case.name in OF_EVENTS)
    ]
    return pytest.mark.parametrize(("case", "how"), runs)


def compare_rejoined(stack, relay, case, how):
    relay.reset()
    vars(relay).update(BREAKS[how])
    counted = case.counted and case.name != "deep"  # no checkpoint has the tokens of an agent inside a tool

    compare(stack, replace(case, settings=case.settings | {"url": relay.url}, counted=counted), WAYS["plain"])

    assert relay.joins or how != "from-checkpoints"  # a short run can end before its stream is cut
