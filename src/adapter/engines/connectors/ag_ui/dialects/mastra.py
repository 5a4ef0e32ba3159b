"""Mastra's bridge, which tells only in `metadata` why a run ended and which call waits for a person."""

import functools
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from adapter.engines.connectors.ag_ui.dialects.plain import Dialect, Withdrawal
from adapter.engines.connectors.ag_ui.shapes import Interrupt, Sent
from adapter.engines.toolkit.deleting import beside, listed
from adapter.engines.toolkit.loose_json import as_object
from adapter.engines.transport.link import Link
from adapter.model.events import Pause, arguments_text

_ROUTE = "/ag-ui/"


class Mastra(Dialect):
    name = "mastra"

    @staticmethod
    def recognises(sent: Sent) -> bool:
        match sent.outcome:
            case {"interrupts": [{"metadata": {"mastra": _}}, *_]}:
                return True
        return sent.type == "RUN_FINISHED" and "mastra" in as_object(sent.metadata)

    def translate(self, sent: Sent) -> Iterator[Sent | Withdrawal]:
        if sent.type == "RUN_FINISHED":
            own_reason = as_object(as_object(sent.metadata).get("mastra")).get("finishReason")
            if own_reason == "tripwire":  # the bridge has sent the text that an output processor then blocked
                yield Withdrawal()
            sent = replace(sent, finish_reason=sent.finish_reason or _in_common_words(own_reason, sent))
        yield sent

    def pause(self, interrupt: Interrupt) -> Pause:
        """The bridge holds the call itself back until it is answered."""
        pause = super().pause(interrupt)
        match interrupt.metadata:
            case {"mastra": {"toolName": str(name), "args": arguments}}:
                return replace(pause, name=name, arguments=arguments_text(arguments))
        return pause


class MastraWithMemory(Mastra):
    """The manual's route announces an agent that has a `Memory`, and answers 410 for a lost thread."""

    name = "mastra-memory"
    keeps = "session"

    @staticmethod
    def recognises(sent: Sent) -> bool:
        return sent.type == "CUSTOM" and sent.name == "mastra_memory"

    @staticmethod
    async def delete_thread(url: str, thread: str, link: Link) -> bool:
        _, is_the_route, agent = urlsplit(url).path.rpartition(_ROUTE)
        if not is_the_route:
            return False
        memory = functools.partial(beside, url, _ROUTE, "api", "memory", query=f"agentId={agent}")
        if is_there := as_object(await listed(link, "GET", memory("status"))).get("result") is True:
            await link.delete(memory("threads", thread))
        return is_there


def _in_common_words(reason: Any, sent: Sent) -> Any:
    match reason:
        case "tripwire":
            return "content_filter"
        case "other" if not sent.usage:  # an input processor stopped the run before any model was called
            return "content_filter"
        case "tool-calls" if not as_object(sent.outcome).get("pendingToolCallIds"):  # the step limit
            return "length"
    return reason
