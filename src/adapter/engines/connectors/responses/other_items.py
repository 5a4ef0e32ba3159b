"""Output items that are neither messages, thoughts nor tools. None may turn into an empty answer."""

from collections.abc import Iterator

import structlog

from adapter.engines.connectors.responses.shapes import SentItem
from adapter.model.events import Data, Failure, as_text

log = structlog.get_logger()
# They tell how the server got to its answer, and are never the answer.
_BOOKKEEPING = frozenset(
    {"", "message", "mcp_list_tools", "mcp_approval_response", "compaction", "item_reference"}
    | {"additional_tools", "tool_search_output", "program", "program_output", "workflow_action"}
)
_MOST_NAMED = 8


class OtherItems:
    def __init__(self, agent: str) -> None:
        self._agent = agent
        self._unknown: set[str] = set()
        self._consent: SentItem | None = None
        self._failed_step: SentItem | None = None
        self._data: Data | None = None
        self._failures_seen: set[str | None] = set()

    def take(self, item: SentItem) -> None:
        """Notes an item. It may come twice: in the stream, and in the final output."""
        kind = item.type or ""
        if kind == "structured_outputs":
            self._data = None if item.output is None else Data(item.output)
        elif kind == "oauth_consent_request":
            self._consent = item
        elif item.status in ("failed", "cancelled") and kind == "workflow_action":
            if item.id not in self._failures_seen:
                self._failures_seen.add(item.id)
                self._failed_step = item
        elif kind not in _BOOKKEEPING and len(self._unknown) < _MOST_NAMED:
            self._unknown.add(kind[:80])

    def text_came(self) -> None:
        """Forgets a failed step, since the workflow has gone on after it."""
        self._failed_step = None

    def result(self) -> Iterator[Data]:
        if self._data:
            yield self._data

    def missing_consent(self) -> Failure | None:
        """The failure if consent is needed. Only the log gets the link, since consent serves everyone."""
        if not self._consent:
            return None
        tool, link = self._consent.server_label or "a tool", as_text(self._consent.consent_link or "")
        log.warning("consent_needed", agent=self._agent, tool=tool, link=link)
        return Failure(f"{tool} needs the operator's consent; the link is in the log, as `consent_needed`")

    def failure(self, *, answered: bool) -> Failure | None:
        """The failure of a response that says it has completed, if it has one all the same."""
        if (step := self._failed_step) and not self._data:
            return Failure(f"the workflow's action {as_text(step.action_id or step.id)} has {step.status}")
        if self._unknown and not (answered or self._data):
            kinds = ", ".join(sorted(self._unknown))
            return Failure(f"the response has no answer, only items that the adapter cannot read: {kinds}")
        return None
