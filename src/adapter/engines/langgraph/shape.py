"""Tells from a graph's edges which nodes write the answer, so that their tokens can go out at once."""

import re
from collections import defaultdict
from typing import Any

START, END = "__start__", "__end__"
_MIDDLEWARE = re.compile(r".+\.(before|after)_(agent|model)")


def answering_nodes(drawing: dict[str, Any]) -> frozenset[str]:
    """The nodes that end the graph, either always or unless they call their tools."""
    after: defaultdict[str, set[str]] = defaultdict(set)
    before: defaultdict[str, set[str]] = defaultdict(set)
    for edge in drawing["edges"]:
        after[edge["source"]].add(edge["target"])
        before[edge["target"]].add(edge["source"])
    nodes = {node["id"] for node in drawing["nodes"]} - {START, END}

    if {node for node in nodes if not _MIDDLEWARE.fullmatch(node)} - {"tools"} == {"model"}:
        return frozenset({"model"})  # LangChain's `create_agent`
    if not all(before[node] for node in nodes):
        return frozenset()  # a jump that the graph does not declare is drawn as an edge to the end

    def answers(node: str) -> bool:
        others = after[node] - {END}
        return len(others) <= 1 and all(before[other] == after[other] == {node} for other in others)

    return frozenset(filter(answers, before[END] & nodes))
