"""Chooses the nodes in whose name a state is written. The server follows that node's edges, routers too."""

from collections import defaultdict

from adapter.engines.connectors.langgraph.shape import END, START, is_hook
from adapter.engines.toolkit.loose_json import Json, objects


class Writers:
    """A scope is a subgraph's path in the drawing, or empty for the graph itself."""

    def __init__(self, drawing: Json) -> None:
        self._edges = objects(drawing.get("edges"))

    def of(self, scope: str) -> list[str]:
        """The nodes to try, in order. The start takes only the input's keys, and any other takes them all.

        A router is the graph's own code and may call a model, so a node that has one is the last choice.
        """
        plain: defaultdict[str, set[str]] = defaultdict(set)
        routed = set()
        for edge in self._edges:
            source, target = _within(scope, edge["source"]), _within(scope, edge["target"])
            if source == END or (source == target and edge["source"] != edge["target"]):
                continue
            if edge.get("conditional"):
                routed.add(source)
            else:
                plain[source].add(target)

        def risk(node: str) -> tuple[bool, bool, bool, str]:
            # A node that waits for several others would count the write as one of them having run.
            others = (targets for source, targets in plain.items() if source not in (node, START))
            may_join = any((plain.get(node, set()) - {END}) & targets for targets in others)
            return node in routed, may_join, not is_hook(node), node

        best = min(({*plain} | routed) - {START}, key=risk, default=None)
        if best is None:
            return [START]
        return [START, best] if any(risk(best)[:2]) and START not in routed else [best]


def _within(scope: str, path: str) -> str:
    """The scope's own node that is or holds the path. What lies outside the scope is its end."""
    prefix = scope and f"{scope}:"
    return path.removeprefix(prefix).partition(":")[0] if path.startswith(prefix) else END
