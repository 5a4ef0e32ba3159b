"""What each guard protocol sends, and what it makes of a reply. A doubtful reply is never a pass."""

import json
import traceback

import pytest
from openai.types import ModerationCreateResponse
from openai.types.moderation import Categories

from adapter.config.guards import GenericSettings, ModerationSettings
from adapter.rules.guards.generic import Generic
from adapter.rules.guards.moderation import Moderation
from adapter.rules.guards.protocol import Question, Said, Unclear, Verdict

BASE = "https://guard.example.com"
PRIVATE = "Ann Lee"
CATEGORIES = [field.alias or name for name, field in Categories.model_fields.items()]
PASS, BLOCK = Verdict(), Verdict(blocked=True)
REWRITE = "GUARDRAIL_INTERVENED"


def moderation(url=BASE, **settings):
    return Moderation(ModerationSettings(url=url, **settings))


def generic(url=BASE, **settings):
    return Generic(GenericSettings(url=url, **settings))


def question(*texts, side="input", user="u7"):
    said = [text if isinstance(text, Said) else Said("user", text) for text in texts]
    return Question(said, side, "req_1", "shop", user, "support")


def encoded(**fields):
    return json.dumps(fields).encode()


def from_openai(*scores_of_texts):
    """A reply that the SDK's own types have accepted. A category is flagged from 0.5."""
    results = []
    for given in scores_of_texts:
        scores = dict.fromkeys(CATEGORIES, 0.001) | given
        flags = {name: score >= 0.5 for name, score in scores.items()}
        results.append(
            {
                "flagged": any(flags.values()),
                "categories": flags,
                "category_scores": scores,
                "category_applied_input_types": {name: ["text"] for name in CATEGORIES},
            }
        )
    reply = {"id": "modr-1", "model": "omni-moderation-latest", "results": results}
    return ModerationCreateResponse.model_validate(reply).to_json().encode()


def complaint(protocol, reply, asked=None):
    """Also checks that a logged traceback would quote nothing."""
    with pytest.raises(Unclear) as raised:
        protocol.verdicts(asked or question(PRIVATE), reply)
    assert PRIVATE not in "".join(traceback.format_exception(raised.value))
    return str(raised.value)


@pytest.mark.parametrize(
    ("protocol", "path"), [(moderation, "/moderations"), (generic, "/beta/litellm_basic_guardrail_api")]
)
@pytest.mark.parametrize("prefix", ["", "/v1"])
@pytest.mark.parametrize("ending", ["", "/", "{path}", "{path}/"])
@pytest.mark.parametrize("query", ["", "?version=2&to=a%2Fb/"])
def test_every_spelling_of_a_base_gives_the_same_url(protocol, path, prefix, ending, query):
    assert protocol(BASE + prefix + ending.format(path=path) + query).url == BASE + prefix + path + query


def test_a_host_that_is_named_like_the_path_still_gets_the_path():
    assert moderation("http://moderations").url == "http://moderations/moderations"


@pytest.mark.parametrize("protocol", [moderation, generic])
@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"null",
        b"[]",
        b"{}",
        f"<html>{PRIVATE}</html>".encode(),
        encoded(error={"message": PRIVATE}),
        encoded(action=PRIVATE, results=PRIVATE),
        b'{"action": "NONE", "results": [{"flagged": false}]',
        b'{"action": "\xff", "results": [{"categories": {"\xff": false}}]}',
        pytest.param(b'{"more": ' + b"[" * 200_000, id="nested"),
    ],
)
def test_a_reply_of_another_kind_is_unclear(protocol, reply):
    assert complaint(protocol(), reply).startswith("the reply ")


def test_moderation_sends_only_the_texts_and_a_model_if_one_is_set():
    assert moderation().body(question("a", "b")) == {"input": ["a", "b"]}
    assert moderation(model="m").body(question("a")) == {"input": ["a"], "model": "m"}


def test_moderation_judges_each_text():
    reply = from_openai({}, {"self-harm/intent": 0.9}, {"hate": 0.49})
    assert moderation().verdicts(question("a", "b", "c"), reply) == [PASS, BLOCK, PASS]


@pytest.mark.parametrize(
    ("categories", "thresholds", "scores", "verdict"),
    [
        (("hate",), {}, {"hate": 0.9}, BLOCK),
        (("hate",), {}, {"violence": 0.9}, PASS),
        ((), {"hate": 0.2}, {"hate": 0.2}, BLOCK),
        ((), {"hate": 0.2}, {"hate": 0.19}, PASS),
        ((), {"hate": 0.95}, {"hate": 0.9}, PASS),
        ((), {"hate": 0.95}, {"hate": 0.9, "violence": 0.6}, BLOCK),
        (("hate",), {"hate": 0.95}, {"hate": 0.9}, PASS),
        (("hate",), {"sexual": 0.2}, {"sexual": 0.3}, BLOCK),
        (("hate",), {"sexual": 0.2}, {"hate": 0.9}, BLOCK),
        (("hate",), {"sexual": 0.2}, {"violence": 0.9}, PASS),
    ],
)
def test_categories_narrow_and_thresholds_replace_flags(categories, thresholds, scores, verdict):
    protocol = moderation(categories=categories, thresholds=thresholds)
    assert protocol.verdicts(question("a"), from_openai(scores)) == [verdict]


@pytest.mark.parametrize("settings", [{}, {"categories": ("pii",)}, {"thresholds": {"pii": 0.5}}])
def test_without_flagged_the_categories_decide_as_at_mistral(settings):
    results = [
        {"categories": {"pii": found, "law": False}, "category_scores": {"pii": int(found), "law": 0.1}}
        for found in (True, False)
    ]
    assert moderation(**settings).verdicts(question("a", "b"), encoded(results=results)) == [BLOCK, PASS]


@pytest.mark.parametrize("settings", [{}, {"thresholds": {"hate": 0.9}}])
def test_a_flag_that_no_category_accounts_for_blocks(settings):
    result = {"flagged": True, "categories": {"hate": False}, "category_scores": {"hate": 0.1}}
    assert moderation(**settings).verdicts(question("a"), encoded(results=[result])) == [BLOCK]


def test_a_null_category_matters_only_if_it_is_named():
    reply = encoded(results=[{"flagged": False, "categories": {"hate": False, "illicit": None}}])
    assert moderation(categories=("hate",)).verdicts(question("a"), reply) == [PASS]
    assert "no flag for the category `illicit`" in complaint(moderation(categories=("illicit",)), reply)


@pytest.mark.parametrize("settings", [{"categories": ("hate", "haet")}, {"thresholds": {"haet": 0.5}}])
@pytest.mark.parametrize("scores", [{}, {"hate": 0.9}])
def test_a_misspelt_category_is_unclear(settings, scores):
    assert "`haet`" in complaint(moderation(**settings), from_openai(scores))


@pytest.mark.parametrize(
    ("results", "words"),
    [
        ([], "0 results for 1"),
        ([{"flagged": False}] * 2, "2 results for 1"),
        ([{}], "no flags"),
        ([{"flagged": None, "categories": {"hate": None}}], "no flags"),
        ([{"category_scores": {"hate": 0.99}}], "no flags"),
        ([{"flagged": "false"}], "wrong type"),
        ([{"categories": {PRIVATE: 0}}], "wrong type"),
    ],
)
def test_doubtful_results_are_unclear(results, words):
    assert words in complaint(moderation(), encoded(results=results))


def test_generic_sends_a_request_as_litellm_does():
    asked = question(Said("system", "Be brief."), "Weather?", Said("tool", "sunny"))
    assert generic(params={"level": 2}).body(asked) == {
        "input_type": "request",
        "texts": ["Be brief.", "Weather?", "sunny"],
        "structured_messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Weather?"},
            {"role": "tool", "content": "sunny", "tool_call_id": "call_2"},
        ],
        "model": "support",
        "request_data": {"user_api_key_alias": "shop", "user_api_key_end_user_id": "u7"},
        "litellm_call_id": "req_1",
        "litellm_trace_id": "req_1",
        "additional_provider_specific_params": {"level": 2},
        "images": None,
        "tools": None,
        "tool_calls": None,
        "request_headers": None,
        "litellm_version": None,
    }


def test_generic_sends_an_answer_without_messages():
    body = generic().body(question(Said("assistant", "Sunny."), side="output", user=None))
    assert (body["input_type"], body["texts"], body["structured_messages"]) == ("response", ["Sunny."], None)
    assert body["request_data"] == {"user_api_key_alias": "shop"}
    assert body["additional_provider_specific_params"] == {}


def messages(*contents, role="user"):
    return [{"role": role, "content": content} for content in contents]


@pytest.mark.parametrize(
    ("reply", "verdicts"),
    [
        ({"action": "NONE"}, [PASS, PASS]),
        ({"action": "NONE", "texts": None, "blocked_reason": None, "images": None}, [PASS, PASS]),
        ({"action": "NONE", "texts": [], "structured_messages": []}, [PASS, PASS]),
        ({"action": "NONE", "texts": ["a", "b"]}, [PASS, PASS]),
        ({"action": "NONE", "texts": ["a", "x"]}, [PASS, Verdict(text="x")]),
        ({"action": "BLOCKED", "blocked_reason": "no"}, [BLOCK, BLOCK]),
        ({"action": "BLOCKED", "blocked_reason": {"code": 7}, "texts": "x"}, [BLOCK, BLOCK]),
        ({"action": REWRITE, "texts": ["x", "b"]}, [Verdict(text="x"), PASS]),
        ({"action": REWRITE, "texts": ["", "b"]}, [Verdict(text=""), PASS]),
        ({"action": REWRITE, "structured_messages": messages("a", "y")}, [PASS, Verdict(text="y")]),
        (
            {"action": REWRITE, "texts": ["a", "b"], "structured_messages": messages("a", "y")},
            [PASS, Verdict(text="y")],
        ),
        (
            {"action": REWRITE, "texts": ["x", "b"], "structured_messages": messages("a", "b")},
            [Verdict(text="x"), PASS],
        ),
    ],
)
def test_generic_passes_blocks_and_rewrites(reply, verdicts):
    assert generic().verdicts(question("a", "b"), encoded(**reply)) == verdicts


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ({"texts": ["x"]}, "lacks a field"),
        ({"action": "blocked"}, "unknown action"),
        ({"action": REWRITE}, "no texts"),
        ({"action": REWRITE, "texts": []}, "no texts"),
        ({"action": REWRITE, "structured_messages": messages(PRIVATE)}, "no texts"),
        ({"action": REWRITE, "texts": [PRIVATE, "x"]}, "2 texts for 1"),
        ({"action": "NONE", "texts": [PRIVATE, "x"]}, "2 texts for 1"),
        ({"action": REWRITE, "texts": [None]}, "wrong type"),
        ({"action": REWRITE, "structured_messages": messages("x", "y")}, "number or role"),
        ({"action": REWRITE, "structured_messages": messages("x", role="system")}, "number or role"),
    ],
)
def test_a_doubtful_decision_is_unclear(reply, words):
    assert words in complaint(generic(), encoded(**reply))


def test_an_answer_is_rewritten_by_texts_alone():
    asked = question(Said("assistant", PRIVATE), side="output")
    reply = {"action": REWRITE, "structured_messages": messages("y", role="assistant")}
    assert generic().verdicts(asked, encoded(**reply, texts=["x"])) == [Verdict(text="x")]
    assert "no texts" in complaint(generic(), encoded(**reply), asked)
