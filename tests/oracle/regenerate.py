"""Regenerates a case's turns. The oracle is the models' requests, which must equal the original turn's."""

import json
import re
from dataclasses import dataclass, replace

import pytest

from tests.oracle.case import Cancelled, Failed, Turn
from tests.oracle.compare import Caller

_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{24,}")


@dataclass(frozen=True)
class Played:
    turn: Turn
    parent: object
    """The response that it followed."""
    response: object
    requests: list


def each_case(cases):
    cases = [case for case in cases if case.turns]
    return pytest.mark.parametrize("case", cases, ids=[case.name for case in cases])


def requests_of(script):
    """The bodies that the models got, with each id as a number. Parallel calls come in any order."""
    return [json.loads(text) for text in sorted(map(_without_ids, script.requests))]


def regenerate(stack, case, **request):
    """`request` is more fields for each request."""
    for original, again in regenerated(stack, case, **request):
        assert again.requests == original.requests
        assert _outcome(again.response) == _outcome(original.response)


def regenerated(stack, case, **request):
    """Holds the conversation, repeats its opening, and regenerates the first and last turn that can be.

    The repeat gives even a case of one turn a parent. Yields each such turn as it was, and as it is now.
    """
    caller = Caller(stack.client(case.keys), case, **request)
    played = [_play(stack, caller, turn) for turn in (*case.turns, _opening(case))]
    forks = [each for each in played if _can_be_regenerated(each)]
    assert forks, "the case has no turn to regenerate"

    for original in forks[:1] + forks[1:][-1:]:
        caller.last = original.parent
        yield original, _play(stack, caller, original.turn)


def _opening(case):
    """The first turn that ends well, with the models that any other turn may call as often as it likes."""
    turn = next(turn for turn in case.turns if turn.outcome not in (Failed(), Cancelled()))
    standing = {name: each for turn in case.turns for name, each in turn.models.items() if _is_one(each)}
    models = {name: each if _is_one(each) else _unseeing(each) for name, each in turn.models.items()}
    return Turn(turn.prompt, turn.outcome, **standing | models)


def _is_one(replies):
    return not isinstance(replies, list)


def _unseeing(replies):
    return [replace(reply, sees=()) for reply in replies]


def _play(stack, caller, turn):
    parent, script = caller.last, stack.model.play(turn.models)
    if turn.outcome == Cancelled():
        response, _ = caller.stream(turn.prompt, script, cancel=True)
    else:
        response, _ = caller.ask(turn.prompt)
    assert not script.faults, script.faults[0]
    return Played(turn, parent, response, requests_of(script))


def _can_be_regenerated(played):
    """Only a message can. A pause is answered once, and never through a fork."""
    if not played.parent or played.response.status in ("failed", "cancelled"):
        return False
    has_paused = any(item.type == "mcp_approval_request" for item in played.parent.output)
    return isinstance(played.turn.prompt, str) and not has_paused


def _outcome(response):
    return response.status, response.output_text, [item.type for item in response.output]


def _without_ids(request):
    numbers = {}
    text = json.dumps(request, sort_keys=True)
    return _ID.sub(lambda found: f"<id {numbers.setdefault(found[0], len(numbers))}>", text)
