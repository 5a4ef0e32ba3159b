"""Finds the calls of the caller's tools. Each can come in fragments, as an item and in the final output."""

from typing import Any

from adapter.engines.connectors.openai_style.calls import SentCall
from adapter.engines.connectors.responses.shapes import Sent, SentItem
from adapter.model.events import as_text


class CallerCalls:
    def __init__(self, offered: frozenset[str]) -> None:
        self.run_by_server: set[str | None] = set()
        """The ids of the calls that have an output, whatever their tool's name."""
        self._offered = offered
        self._announced: dict[str, SentCall] = {}
        self._by_key: dict[str | int | None, SentCall] = {}
        self._done: list[SentItem] = []
        self._done_by_id: dict[str | None, SentItem] = {}

    def is_for_caller(self, item: SentItem) -> bool:
        is_offered = item.type == "function_call" and item.name in self._offered
        return is_offered and item.call_id not in self.run_by_server

    def announce(self, item: SentItem, index: Any) -> None:
        call = SentCall(item.call_id or item.id or "", item.name or "")
        if self.is_for_caller(item):
            call = self._announced.setdefault(as_text([item.id, item.call_id, item.name, index]), call)
            call.pieces = call.pieces or _pieces(item.arguments)
        self._by_key |= dict.fromkeys([None, *_keys(item.id, index)], call)

    def more(self, sent: Sent) -> None:
        keys = (*_keys(sent.item_id, sent.output_index), None)
        if call := next((self._by_key[key] for key in keys if key in self._by_key), None):
            if sent.arguments or call.pieces == ["{}"]:  # some announce a call with empty arguments
                call.pieces = []
            call.pieces += _pieces(sent.arguments or sent.delta)

    def done(self, item: SentItem) -> None:
        self._done.append(item)
        self._done_by_id[item.call_id] = item

    def take_back(self, call_id: str) -> SentItem | None:
        """Takes out a call that the server has run itself, though it is named as one of the caller's."""
        self.run_by_server.add(call_id)
        return self._done_by_id.pop(call_id, None)

    def settle(self, output: list[SentItem]) -> list[SentCall]:
        """The latest account that has all the calls. Arguments that it lacks come from an earlier one."""
        announced = [call for call in self._announced.values() if call.id not in self.run_by_server]
        accounts = [self._calls(output, listed=True), self._calls(self._done, listed=False), announced]
        most = max(map(len, accounts))
        best, *others = (account for account in accounts if len(account) == most)
        for account in others:
            for call, earlier in zip(best, account, strict=True):
                if not call.pieces and call.name == earlier.name:
                    call.pieces = earlier.pieces
        return best

    def _calls(self, items: list[SentItem], *, listed: bool) -> list[SentCall]:
        """Each once. Equal calls with no id are two only where one list holds both."""
        calls: dict[str | int, SentCall] = {}
        for at, item in enumerate(filter(self.is_for_caller, items)):
            call = SentCall(item.call_id or item.id or "", item.name or "", _pieces(item.arguments))
            calls[at if listed and not call.id else as_text([call.id, call.name, call.pieces])] = call
        return list(calls.values())


def _keys(id: Any, index: Any) -> list[str | int]:
    """What an item is known by: its index first, since some servers give every item the same id."""
    return [key for key in (index, id) if type(key) in (int, str)]


def _pieces(arguments: Any) -> list[str]:
    return [as_text(arguments)] if arguments else []
