"""Decides whose text goes out as it comes. All other text waits for the graph's final state."""

from typing import Any

from adapter.engines.connectors.langgraph.names import ANSWERING, CHORE, PLANNING, REVIEW, TRIMMING, suggests
from adapter.engines.connectors.langgraph.settings import LangGraphSettings
from adapter.engines.connectors.langgraph.shape import Shape, enclosing, is_hook, name_of


class Speakers:
    def __init__(self, shape: Shape, settings: LangGraphSettings) -> None:
        self._shape = shape
        self._named = settings.nodes or frozenset()
        self._eager = settings.answer == "live"
        self.cautious = not (self._named or self._eager)
        """Nothing but the drawing says who speaks, so a sign in the run itself can hold text back."""
        self._nodes = self._answering(past_pii=False)
        self._past_pii = frozenset() if shape.javascript else self._answering(past_pii=True)
        self._is_silent = bool(settings.output_field) and self.cautious

    def speaks(self, path: str, versions: Any, *, after_answer: bool) -> bool:
        """Whether a node's text is for the caller. `versions` are of the libraries that made the chunk.

        `after_answer` says that the conversation ends with an answer, so that this may be a title or a check.
        """
        if self._is_silent or self.is_inside_tool(path):
            return False
        if path in self._nodes or (path in self._past_pii and _hides_unchecked_text(versions)):
            is_chore = suggests(path, CHORE, REVIEW, TRIMMING) or not suggests(name_of(path), ANSWERING)
            return bool(self._named) or not (after_answer and is_chore)
        if not self._eager or is_hook(path) or self._shape.runs_tools(path) or self.holds_nodes(path):
            return False
        if self._named:
            return self.is_named(path)
        return not suggests(path, PLANNING, REVIEW, CHORE, TRIMMING)

    def is_named(self, path: str) -> bool:
        return not self._named.isdisjoint(enclosing(path))

    def may_answer(self, node: str) -> bool:
        """Whether `nodes` allows what a node of the outermost graph writes. Middleware acts for its model."""
        return not self._named or is_hook(node) or any(node in enclosing(each) for each in self._named)

    def is_inside_tool(self, path: str) -> bool:
        return any(map(self._shape.runs_tools, enclosing(path)[:-1]))

    def holds_nodes(self, path: str) -> bool:
        return path in self._shape.paths and path not in self._shape.nodes

    def _answering(self, *, past_pii: bool) -> frozenset[str]:
        shape = self._shape
        if not self._named:
            return shape.answering(past_pii=past_pii)
        leaves = {node for node in self._named if not (self.holds_nodes(node) or is_hook(node))}
        leaves = {node for node in leaves if not shape.is_guarded(node)}
        return frozenset(leaves).union(*(shape.answering(each, past_pii=past_pii) for each in self._named))


def _hides_unchecked_text(versions: Any) -> bool:
    """Whether `PIIMiddleware` keeps the tokens of a reply that it will check out of the stream."""
    version = str(versions.get("langchain")) if isinstance(versions, dict) else ""
    return [int(part) for part in version[:20].split(".") if part.isdecimal()] >= [1, 7, 1]
