"""Matches a turn with the pauses that wait in its thread. An approval works once."""

from adapter.engines.yes_or_no import YesOrNo
from adapter.model.errors import ApiError
from adapter.model.events import Pause
from adapter.model.journal import Decided
from adapter.model.request import Approval
from adapter.model.turn import Answer


def not_pending() -> ApiError:
    return _invalid(
        "This approval request is unknown, already answered, or overtaken by a later turn. "
        "Send a user message instead."
    )


def check(pending: dict[str, Pause], approvals: list[Approval], stray: list[Approval]) -> None:
    if any(approval.request_id in pending for approval in stray):
        raise _invalid("An `mcp_approval_response` must be the last item. Put any words in its `reason`.")
    answered = [approval.request_id for approval in approvals]
    if not pending.keys() >= set(answered):
        raise not_pending()
    if len(set(answered)) < len(answered):
        raise _invalid("An approval request is answered twice. Send one answer for each.")
    if approvals and (missing := [item for item in pending if item not in answered]):
        raise _invalid(f"Answer all of a response's approval requests together; also {', '.join(missing)}.")


def answers(
    pending: dict[str, Pause], approvals: tuple[Approval, ...], prompt: str, words: YesOrNo
) -> tuple[Answer, ...]:
    if not approvals:
        return words.answers(pending.values(), prompt)
    given = {approval.request_id: approval for approval in approvals}
    return tuple(Answer(pause, given[item].approve, given[item].reason) for item, pause in pending.items())


def refused(given: tuple[Answer, ...]) -> tuple[Answer, ...]:
    """For pauses that nobody was shown. Whatever the message says, it is not about them."""
    return tuple(Answer(each.pause, False, each.text, from_words=each.typed) for each in given)


def decided(pending: dict[str, Pause], given: tuple[Answer, ...]) -> tuple[Decided, ...]:
    """The decisions that calls can be linked to. After a refusal, one with only the same name is another."""
    return tuple(
        Decided(item, pause.name, pause.call_id, bool(answer.approve))
        for (item, pause), answer in zip(pending.items(), given, strict=True)
        if answer.approve or pause.call_id
    )


def _invalid(message: str) -> ApiError:
    return ApiError(400, "invalid_approval", message, "input")
