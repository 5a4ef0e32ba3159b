"""Holds a case's conversation through the adapter, and compares each turn with the engine's own outcome."""

import json
from dataclasses import dataclass

import openai
import pytest

from tests.oracle.case import APPROVE, REFUSE, Cancelled, Cut, Failed, Paused, Typed
from tests.oracle.script import USAGE
from tests.support import strict


@dataclass(frozen=True)
class Way:
    """How the caller asks, and what more is required of the answer."""

    stream: bool = True
    live: bool = False
    final: bool = False
    may_be_rewritten: bool = False


WAYS = {
    "plain": Way(stream=False),
    "streamed": Way(),
    "live": Way(live=True),
    "final": Way(final=True),
    "rewritten": Way(may_be_rewritten=True),
}


def each_way(cases):
    """Parametrises by `case` and `way`. Each agent that streams live has one id that ends in `-live`."""

    def ways_of(case):
        assert not (case.live and case.withdraws)
        return [
            "plain",
            *(["final", "rewritten"] if case.withdraws else ["live" if case.live else "streamed"]),
        ]

    runs = [pytest.param(case, WAYS[way], id=f"{case.name}-{way}") for case in cases for way in ways_of(case)]
    return pytest.mark.parametrize(("case", "way"), runs)


def compare(stack, case, way):
    outcomes = stack.outcomes(case)
    caller = Caller(stack.client(case.keys | ({"answer": "final"} if way.final else {})), case)
    proved_live = False
    for turn, outcome in zip(case.turns, outcomes, strict=True):
        answer = outcome.text if isinstance(outcome, Cut) else outcome
        live_answer = answer if way.live and _is_a_models(answer, turn) else None
        script = stack.model.play(
            turn.models, instructions=case.instructions, live_answer=live_answer, lacks=turn.lacks
        )
        if way.stream or outcome == Cancelled():
            response, error = caller.stream(turn.prompt, script, cancel=outcome == Cancelled())
        else:
            response, error = caller.ask(turn.prompt)

        if way.may_be_rewritten and error == "answer_rewritten":
            assert response.status == "failed"
            assert not _after(turn.asides, _text_of(response)), "withdrawn text was kept"
            if not case.breaks_off:
                compare(stack, case, WAYS["streamed"])
            return
        assert not script.faults, script.faults[0]
        _check_outcome(response, error, outcome, turn.asides)
        script.check()
        if live_answer:
            assert script.was_live, "no text came before the model had finished"
            proved_live = True
        if case.counted:
            assert _tokens_of(response.usage) == [script.calls * tokens for tokens in USAGE]
    assert proved_live == way.live


class Caller:
    """Each turn follows `last`, and gives the stored response, and the code of its error if it failed."""

    def __init__(self, client, case, **more_fields):
        self._responses, self._case, self._more_fields = client.responses, case, more_fields
        self.last = None

    def ask(self, prompt):
        try:
            response = self._responses.create(**self._request(prompt))
        except openai.APIStatusError as error:
            assert "x-response-id" in error.response.headers, error.message
            return self._stored(error.response.headers["x-response-id"]), error.code
        return self._stored(response.id, response), None

    def stream(self, prompt, script, *, cancel):
        events, text = [], ""
        with self._responses.create(**self._request(prompt), stream=True) as stream:
            response_id = stream.response.headers["x-response-id"]
            if cancel:
                assert script.stalled.wait(60), "the tool never ran"
                self._responses.cancel(response_id)
            try:
                for event in stream:
                    events.append(event)
                    if event.type == "response.output_text.delta":
                        text += event.delta
                        script.caller_has(text)
            except openai.APIError as error:
                return self._stored(response_id), error.code
        strict.check_stream([event.to_dict() for event in events])
        return self._stored(response_id, events[-1].response), None

    def _request(self, prompt):
        if isinstance(prompt, Typed):
            prompt = prompt.words
        elif prompt is APPROVE or prompt is REFUSE:
            approval = {"type": "mcp_approval_response", "approve": prompt is APPROVE}
            prompt = [approval | {"approval_request_id": each.id} for each in _approval_requests(self.last)]
        return {
            "model": self._case.name,
            "input": prompt,
            "instructions": self._case.instructions or openai.omit,
            "previous_response_id": self.last.id if self.last else openai.omit,
            **self._more_fields,
        }

    def _stored(self, response_id, sent=None):
        self.last = self._responses.retrieve(response_id)
        if sent:
            assert (self.last.status, self.last.output) == (sent.status, sent.output)
        return self.last


def _check_outcome(response, error, outcome, asides):
    text, ending = _text_of(response), (response.status, error)
    match outcome:
        case Failed():
            assert ending == ("failed", "upstream_error")
        case Cancelled():
            assert ending == ("cancelled", None)
        case Paused(requests):
            assert ending == ("completed", None)
            assert len(_approval_requests(response)) == requests
        case Cut(answer, reason):
            assert ending == ("incomplete", None)
            assert response.incomplete_details.reason == reason
            assert _after(asides, text) == answer.strip()
        case _:
            assert ending == ("completed", None)
            assert not _approval_requests(response)
            said = _after(asides, text)
            assert (said if isinstance(outcome, str) else _parsed(said)) == outcome, (
                f"the caller got {text!r}"
            )


def _is_a_models(answer, turn):
    """Whether a model writes the answer, or its start."""
    return isinstance(answer, str) and any(
        reply.text and answer.startswith(reply.text) for reply in turn.replies
    )


def _after(asides, text):
    for aside in asides:
        text = text.strip().removeprefix(aside)
    return text.strip()


def _parsed(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


def _text_of(response):
    return "\n\n".join(
        part.text for item in response.output if item.type == "message" for part in item.content
    )


def _approval_requests(response):
    return [item for item in response.output if item.type == "mcp_approval_request"]


def _tokens_of(usage):
    cached, reasoning = usage.input_tokens_details.cached_tokens, usage.output_tokens_details.reasoning_tokens
    return [usage.input_tokens, cached, usage.output_tokens, reasoning]
