"""Decides whose text goes out as it comes. All other text waits for the graph's final state."""

from adapter.engines.langgraph.names import ANSWERING, CHORE, PLANNING, REVIEW, TRIMMING, suggests
from adapter.engines.langgraph.settings import LangGraphSettings
from adapter.engines.langgraph.shape import Shape, enclosing, is_hook, name_of


class Speakers:
    def __init__(self, shape: Shape, settings: LangGraphSettings) -> None:
        self._shape = shape
        self._named = settings.nodes or frozenset()
        self._eager = settings.answer == "live"
        self.cautious = not (self._named or self._eager)
        """Nothing but the drawing says who speaks, so a sign in the run itself can hold text back."""
        if self._named:
            leaves = {node for node in self._named if self._eager or not shape.is_guarded(node)}
            subgraphs = shape.paths - shape.nodes
            self._nodes = (leaves - subgraphs).union(*map(shape.answering, self._named))
        else:
            self._nodes = set(shape.answering())
        self._only_if_eager = bool(settings.output_field) and not self._named

    def speaks(self, path: str, *, after_answer: bool) -> bool:
        """`after_answer`: the conversation already ends with an answer, so this may be a title or a check."""
        name = name_of(path)
        if self.is_inside_tool(path) or (self._only_if_eager and not self._eager):
            return False
        if path in self._nodes:
            is_chore = suggests(name, CHORE, REVIEW, TRIMMING) or not suggests(name, ANSWERING)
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
