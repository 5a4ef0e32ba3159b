"""Tells from a graph's drawing which nodes have the last word, so that their tokens can go out at once.

A node is known by its path: `assistant:model` is the node `model` of the subgraph `assistant`.
"""

from collections import defaultdict
from typing import Any

from adapter.engines.connectors.langgraph.names import (
    CHORE,
    HISTORY,
    PERSON,
    PLANNING,
    REVIEW,
    TOOLS,
    TRIMMING,
    suggests,
)

START, END = "__start__", "__end__"
_BEFORE = (".before_agent", ".before_model", "pre_model_hook")
_AFTER = (".after_model", ".after_agent", "post_model_hook")
# Middleware of LangChain, deepagents and CopilotKit that runs beside the model and leaves its text alone.
_HARMLESS = (
    *("humanintheloop", "todolist", "modelcalllimit", "toolcalllimit", "shelltool"),
    *("_parentnotifier", "asyncsubagent", "copilotkit"),
)
# More of theirs, which removes no message.
_KEEPS_MESSAGES = ("PIIMiddleware[", "PatchToolCallsMiddleware.", "SkillsMiddleware.", "MemoryMiddleware.")
_DEEP_AGENTS = "patchtoolcallsmiddleware."


class Shape:
    def __init__(self, drawing: dict[str, Any]) -> None:
        nodes = {str(node["id"]): node for node in drawing["nodes"]}
        self._tools = {path: (node.get("metadata") or {}).get("__tools") for path, node in nodes.items()}
        self._after: defaultdict[str, dict[str, bool]] = defaultdict(dict)
        """The nodes that follow each, and whether they do so only on a condition."""
        for edge in drawing["edges"]:
            self._after[edge["source"]][edge["target"]] = bool(edge.get("conditional"))
        self.nodes = frozenset(path for path in nodes if name_of(path) not in (START, END))
        self.paths = frozenset(part for path in self.nodes for part in enclosing(path))
        """The nodes, and the subgraphs that hold them."""
        start = nodes.get(START, {}).get("data")
        self.javascript = isinstance(start, dict) and "$schema" in start
        self.functional = len(self.nodes) == 1 and self._after[min(self.nodes)] in ({}, {END: True})
        """An `@entrypoint`, whose tasks are not drawn and whose state is what it returns."""
        self._reached = {target for targets in self._after.values() for target in targets}
        self.preparing = frozenset(filter(self._prepares, self.nodes))
        """The nodes that could trim the conversation before another node's model sees it."""
        self.has_deep_agent = any(name_of(node).lower().startswith(_DEEP_AGENTS) for node in self.nodes)
        """One summarises the conversation within its model's node."""

    def answering(self, within: str = "", *, past_pii: bool = False) -> frozenset[str]:
        """The nodes whose text no later step of the graph, or of one subgraph, is likely to change."""
        prefix = within and f"{within}:"
        nodes = {node for node in self.nodes if node.startswith(prefix)}
        if nodes - self._reached:  # a jump that the graph does not declare is drawn as an edge to the end
            return frozenset()
        found = frozenset(
            node for node in nodes if self._may_speak(node) and self._ends(node, prefix, past_pii)
        )
        forks = any(list(targets.values()).count(False) > 1 for targets in self._after.values())
        return frozenset() if forks and len(found) > 1 else found

    def is_guarded(self, node: str) -> bool:
        """Whether middleware that may change its text follows the node."""
        return any(path.endswith(_AFTER) for path in self._next(node, ""))

    def runs_tools(self, path: str) -> bool:
        return self._tools.get(path) is not None or name_of(path) == "tools"

    def shows_way_to(self, node: str) -> bool:
        return node in self._reached and not self.functional

    def following(self, node: str) -> set[str]:
        return set(self._after.get(node, ()))

    def reachable(self, node: str, *, only_past_hooks: bool = False) -> set[str]:
        """The steps that can come after the node, sooner or later."""
        found, last = set[str](), {node}
        while last := {target for source in last for target in self.following(source)} - found:
            found |= last
            last = set(filter(is_hook, last)) if only_past_hooks else last
        return found

    def _prepares(self, node: str) -> bool:
        if self.runs_tools(node) or is_harmless_hook(node) or name_of(node).startswith(_KEEPS_MESSAGES):
            return False
        if not is_hook(node) and any(map(self.runs_tools, self.reachable(node, only_past_hooks=True))):
            return False  # it calls a model itself
        later = self.reachable(node) if self.nodes <= self._reached else self.nodes
        return any(map(self._may_speak, self.nodes.intersection(later) - {node}))

    def _may_speak(self, node: str) -> bool:
        return not (is_hook(node) or self.runs_tools(node))

    def _ends(self, node: str, prefix: str, past_pii: bool) -> bool:
        following = self._next(node, prefix, past_pii)
        if END not in following and not self._hands_off(node):
            return False
        others = following - {END}
        return all(self._leaves_alone(node, other, is_only=len(others) == 1) for other in others)

    def _next(self, node: str, prefix: str, past_pii: bool = False) -> set[str]:
        """The steps that can follow, past those that only pass the conversation on."""
        found, seen, pending = set(), set(), [node]
        while pending:
            source = pending.pop()
            for target, conditional in self._after.get(source, {}).items():
                if target == END or not target.startswith(prefix):
                    found.add(END)
                elif conditional and source == f"{scope_of(node)}:{END}" and self._hands_off(node):
                    continue
                elif not (_passes_on(node, target) or (past_pii and _checks_pii(target))):
                    found.add(target)
                elif target not in seen:
                    seen.add(target)
                    pending.append(target)
        return found

    def _hands_off(self, node: str) -> bool:
        """Whether its agent passes to another by calling a tool, which leaves its own answers alone."""
        tools = self._tools.get(f"{scope_of(node)}:tools") or ()
        return any(tool.startswith("transfer_to") or "handoff" in tool for tool in tools)

    def _leaves_alone(self, node: str, other: str, *, is_only: bool) -> bool:
        """Whether a step that may follow a node that may end the graph only does so for another purpose."""
        name = name_of(other)
        if scope_of(other) != scope_of(node) or other.endswith(_AFTER):
            return False
        if other == node:  # middleware's way back to the model, or a node that has another try
            return name in ("model", "model_request")
        if other.endswith(_BEFORE) or self.runs_tools(other) or suggests(name, PERSON):
            return True
        if suggests(name, REVIEW) or suggests(name_of(node), PLANNING):
            return False
        return suggests(name, TOOLS, TRIMMING) or (is_only and set(self._after.get(other, ())) == {node})


def name_of(path: str) -> str:
    return path.rpartition(":")[2]


def scope_of(path: str) -> str:
    return path.rpartition(":")[0]


def enclosing(path: str) -> list[str]:
    """The path, and that of each subgraph around it."""
    names = path.split(":")
    return [":".join(names[: depth + 1]) for depth in range(len(names))]


def is_hook(path: str) -> bool:
    return path.endswith(_BEFORE + _AFTER)


def is_harmless_hook(path: str) -> bool:
    return is_hook(path) and name_of(path).lower().startswith(_HARMLESS)


def _passes_on(node: str, path: str) -> bool:
    name = name_of(path)
    if name == END or (path.endswith(_AFTER) and is_harmless_hook(path)):
        return True
    job = name.partition(".")[0]
    is_chore = suggests(job, CHORE) or (suggests(job, TRIMMING) and suggests(job, HISTORY))
    if suggests(job, REVIEW, ("agent",)):
        return False
    return is_chore and not path.endswith(_BEFORE) and not suggests(name_of(node), PLANNING)


def _checks_pii(path: str) -> bool:
    return name_of(path).startswith("PIIMiddleware[") and path.endswith(".after_model")
