"""A session's events in the form in which a new session can be given them.

The server takes no event that has actions, a long-running call or one of ADK's own calls. So what those
do to a model's request is done here: rewinds and summaries are applied, and calls that wait are closed.
"""

import bisect
from collections.abc import Iterator

from adapter.engines.connectors.adk import meanings, pauses
from adapter.engines.connectors.adk.mark import USER, actions_of, parts_of
from adapter.engines.toolkit.loose_json import Json, as_object, string
from adapter.model.events import as_text
from adapter.model.rounds import NO_RESULT
from adapter.model.turn import NOT_RUN

_UNSEEN_BY_MODELS = (pauses.CONFIRMATION, pauses.CREDENTIAL)
_REFUSED_FIELDS = ("actions", "longRunningToolIds")


def replayable(events: list[Json], speaker: str, callers_calls: frozenset[str]) -> list[Json]:
    """`speaker` has the conversation. `callers_calls` are the ids of calls that were the caller's to run."""
    live = _summarised(_closed(_without_stand_ins(_not_rewound(events)), callers_calls), speaker)
    return [_plain(event) for event in live if not (_is_for_resuming(event) or _is_unseen(event))]


def waits_behind_a_route(events: list[Json]) -> bool:
    """Whether a workflow waits in a task that a route led to. With no actions it would lose its way there."""
    last = events[-1] if events else {}
    return bool(last.get("isolationScope") and last.get("output") is None) and any(
        actions_of(event).get("route") is not None
        for event in events
        if event.get("invocationId") == last.get("invocationId")
    )


def _not_rewound(events: list[Json]) -> list[Json]:
    starts = {event.get("invocationId"): at for at, event in reversed(list(enumerate(events)))}
    kept, at = [], len(events) - 1
    while at >= 0:
        if target := actions_of(events[at]).get("rewindBeforeInvocationId"):
            at = min(at, starts.get(target, at))
        else:
            kept.append(events[at])
        at -= 1
    return kept[::-1]


def _without_stand_ins(events: list[Json]) -> list[Json]:
    """Drops what a tool gave while it waited for its confirmation, if its true result has come.

    Without its actions it would pass for a report of progress, and ADK hides the text after those.
    """
    kept: list[Json] = []
    answered: set[str] = set()
    for event in reversed(events):
        ids = {string(response.get("id")) for response in _held(event, "functionResponse")}
        if not (ids and ids <= answered and actions_of(event).get("requestedToolConfirmations")):
            kept.append(event)
        answered |= ids
    return kept[::-1]


def _closed(events: list[Json], callers_calls: frozenset[str]) -> list[Json]:
    """Answers the long-running calls that still wait. One that opened a task stays open, as the task does."""
    settled = {response.get("id") for event in events for response in _held(event, "functionResponse")}
    settled |= {event.get("isolationScope") for event in events}
    closed = []
    for event in events:
        closed.append(event)
        responses = [
            {"functionResponse": _no_result(call, NOT_RUN if call["id"] in callers_calls else NO_RESULT)}
            for call in _held(event, "functionCall")
            if call.get("id") in (event.get("longRunningToolIds") or ())
            and call["id"] not in settled
            and call.get("name") not in (*_UNSEEN_BY_MODELS, pauses.INPUT)
        ]
        if responses:
            closed.append(_beside(event) | {"content": {"role": USER, "parts": responses}})
    return closed


def _no_result(call: Json, error: str) -> Json:
    return {"id": call["id"], "name": call.get("name"), "response": {"error": error}}


def _beside(event: Json) -> Json:
    """The fields that put another event in the same place, and before the same readers."""
    names = ("author", "invocationId", "branch", "isolationScope", "nodeInfo", "timestamp")
    return {name: event[name] for name in names if name in event}


def _summarised(events: list[Json], speaker: str) -> list[Json]:
    """Puts summaries in place of what they cover. One that only some agents read leaves the events whole."""
    summaries = _widest([event for event in events if _is_summary_for_all(event)])
    plain = [event for event in events if not actions_of(event).get("compaction")]
    if not summaries:
        return plain
    starts = [summary["startTimestamp"] for summary in summaries]

    def stays(event: Json) -> bool:
        before = bisect.bisect_right(starts, event["timestamp"])
        is_covered = before and event["timestamp"] <= summaries[before - 1]["endTimestamp"]
        return not is_covered or bool(event.get("isolationScope"))

    kept = [*filter(stays, plain)]
    late = {response.get("id") for event in kept for response in _held(event, "functionResponse")}
    needed = {
        call.get("id")
        for event in plain
        if any(call.get("id") in late for call in _held(event, "functionCall"))
        for call in _held(event, "functionCall")
    }
    kept = [
        event
        for event in plain
        if stays(event) or any(each.get("id") in needed for each in _calls_and_responses(event))
    ]
    told = (
        {"author": speaker, "timestamp": summary["endTimestamp"], "content": summary["compactedContent"]}
        for summary in summaries
    )
    return sorted([*kept, *told], key=lambda event: event["timestamp"])


def _is_summary_for_all(event: Json) -> bool:
    has_summary = as_object(actions_of(event).get("compaction")).get("compactedContent")
    return bool(has_summary) and not (event.get("branch") or event.get("isolationScope"))


def _widest(events: list[Json]) -> list[Json]:
    """The summaries that no other takes in, oldest first. Of two for the same time, the later counts."""
    summaries = [actions_of(event)["compaction"] for event in reversed(events)]
    widest: list[Json] = []
    for summary in sorted(summaries, key=lambda each: (each["startTimestamp"], -each["endTimestamp"])):
        if not widest or summary["endTimestamp"] > widest[-1]["endTimestamp"]:
            widest.append(summary)
    return widest


def _is_for_resuming(event: Json) -> bool:
    """Whether it only notes an agent's progress. Without its actions it would pass for that agent's reply."""
    actions = actions_of(event)
    is_note = actions.get("agentState") is not None or actions.get("endOfAgent")
    return bool(is_note) and not parts_of(event) and event.get("output") is None


def _is_unseen(event: Json) -> bool:
    return any(each.get("name") in _UNSEEN_BY_MODELS for each in _calls_and_responses(event))


def _plain(event: Json) -> Json:
    plain = {name: value for name, value in event.items() if name not in _REFUSED_FIELDS}
    if any(each.get("name") == pauses.INPUT for each in _calls_and_responses(event)):
        plain["content"] = event["content"] | {"parts": [*map(_in_words, parts_of(event))]}
    return plain


def _in_words(part: Json) -> Json:
    """A request for input as a question, and its response as the person's reply."""
    call, response = as_object(part.get("functionCall")), as_object(part.get("functionResponse"))
    if call.get("name") == pauses.INPUT:
        arguments = as_object(call.get("args"))
        return {"text": string(arguments.get("message")) or as_text(arguments)}
    if response.get("name") == pauses.INPUT:
        return {"text": as_text(meanings.returned(response))}
    return part


def _held(event: Json, kind: str) -> Iterator[Json]:
    return (part[kind] for part in parts_of(event) if isinstance(part.get(kind), dict))


def _calls_and_responses(event: Json) -> list[Json]:
    return [*_held(event, "functionCall"), *_held(event, "functionResponse")]
