"""LiteLLM's Generic Guardrail API, so that a service written for LiteLLM works here. It can rewrite."""

from typing import Any

import msgspec

from adapter.config.guards import GenericSettings
from adapter.rules.guards.protocol import Protocol, Question, Said, Unclear, Verdict, decoded, endpoint


class _Decision(msgspec.Struct):
    """Read by itself, so that a block stands whatever else the reply holds."""

    action: str


class _Message(msgspec.Struct):
    role: str
    content: str


class _Rewrite(msgspec.Struct):
    texts: list[str] | None = None
    structured_messages: list[_Message] | None = None


class Generic(Protocol):
    judges_together = True
    most_texts = 1000  # the protocol has no limit, and a service may want to see a conversation whole
    longest_text = None  # rewritten pieces that overlap could not be joined

    def __init__(self, settings: GenericSettings) -> None:
        self.url = endpoint(settings.url, "/beta/litellm_basic_guardrail_api")
        self._params = settings.params

    def body(self, question: Question) -> dict[str, Any]:
        """Has every field that LiteLLM sends, null if need be, since a service may count on its presence."""
        is_input = question.side == "input"
        caller = {"user_api_key_alias": question.key}
        if question.user is not None:
            caller["user_api_key_end_user_id"] = question.user
        messages = [_message(said, index) for index, said in enumerate(question.texts)] if is_input else None
        return {
            "input_type": "request" if is_input else "response",
            "texts": [said.text for said in question.texts],
            "structured_messages": messages,
            "model": question.agent,
            "request_data": caller,
            "litellm_call_id": question.request_id,
            "litellm_trace_id": question.request_id,
            "additional_provider_specific_params": self._params,
            **dict.fromkeys(("images", "tools", "tool_calls", "request_headers", "litellm_version")),
        }

    def verdicts(self, question: Question, reply: bytes) -> list[Verdict]:
        action = decoded(reply, _Decision).action
        if action == "BLOCKED":
            return [Verdict(blocked=True)] * len(question.texts)
        if action not in ("NONE", "GUARDRAIL_INTERVENED"):
            raise Unclear("the reply has an unknown action")
        # LiteLLM takes a rewrite that comes with NONE too. To ignore it would let the original through.
        texts = _rewritten(question, decoded(reply, _Rewrite))
        if texts:
            pairs = zip(question.texts, texts, strict=True)
            return [Verdict(text=None if text == said.text else text) for said, text in pairs]
        if action == "NONE":
            return [Verdict()] * len(question.texts)
        raise Unclear("the reply announces a rewrite, and has no texts")


def _message(said: Said, index: int) -> dict[str, str]:
    message = {"role": said.role, "content": said.text}
    if said.role == "tool":  # the chat format requires an id, though the call itself is not sent
        message["tool_call_id"] = f"call_{index}"
    return message


def _rewritten(question: Question, rewrite: _Rewrite) -> list[str] | None:
    """As in LiteLLM, a request's messages count if any of them was changed, and otherwise the texts do."""
    if question.side == "input" and (messages := rewrite.structured_messages):
        if [message.role for message in messages] != [said.role for said in question.texts]:
            raise Unclear("the reply's messages differ in number or role from those that were sent")
        contents = [message.content for message in messages]
        if contents != [said.text for said in question.texts]:
            return contents
    if rewrite.texts and len(rewrite.texts) != len(question.texts):
        raise Unclear(f"the reply has {len(rewrite.texts)} texts for {len(question.texts)}")
    return rewrite.texts
