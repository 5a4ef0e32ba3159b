"""A turn's history and prompt as AG-UI messages."""

import dataclasses
from collections.abc import Iterator, Sequence

from adapter.engines.connectors.ag_ui.memory import Seal
from adapter.engines.toolkit.loose_json import Json
from adapter.engines.transport.body import Base64
from adapter.model.events import Text, ToolCall, ToolResult
from adapter.model.rounds import NO_RESULT
from adapter.model.turn import NOT_RUN, Attachment, Message, Step, Turn


def messages(turn: Turn, seals: dict[str, Seal], *, replay: bool, bare: bool) -> list[Json]:
    """The messages to send. A `bare` turn brings only results or decisions, and no words of the user."""
    history, prompt = list(turn.history), turn.prompt
    new = Message(turn.response_id, "user", prompt, turn.attachments)
    waiting = _waiting_calls(turn) if replay else []
    users = [index for index, message in enumerate(history) if message.role == "user"]
    # Nothing may follow the calls that wait, or their results, so the rest joins the last prompt.
    ends_at_calls = bool(waiting) or bare
    if ends_at_calls and users:
        last = history[users[-1]]
        text = "\n\n".join(filter(None, [prompt, last.text]))
        history[users[-1]] = dataclasses.replace(
            last, text=text, attachments=last.attachments + new.attachments
        )
    elif (prompt or new.attachments) and not bare:
        history.append(new)
    if replay and (not history or history[-1].role == "user") and not (turn.results and turn.history):
        history += _calls_beside_a_prompt(turn, waiting)
    transcript = _Transcript(seals)
    if turn.instructions:
        transcript.add({"id": f"{turn.response_id}-system", "role": "system", "content": turn.instructions})
    if not replay:
        transcript.messages += closing_results(turn)
    for message in history:
        transcript.add_message(message)
    transcript.leave_open({call.id for call in waiting})
    return transcript.messages


def _calls_beside_a_prompt(turn: Turn, waiting: list[ToolCall]) -> list[Message]:
    """The calls that the turn answers, for a history that went in words and so lacks them."""
    steps: tuple[Step, ...] = (
        *waiting,
        *(ToolCall(each.call.id, each.call.name, each.call.arguments) for each in turn.results),
        *(ToolResult(each.call.id, each.output) for each in turn.results),
    )
    return [Message(f"{turn.response_id}-calls", "assistant", "", steps=steps)] if steps else []


def closing_results(turn: Turn) -> Iterator[Json]:
    """A message for each call that a server which keeps the thread still waits for."""
    unrun = [call.id for call in turn.abandoned]
    unrun += turn.answers[0].pause.token.get("unrun", ()) if turn.answers else ()
    results = [(each.call.id, {"content": each.output}) for each in turn.results]
    results += ((call_id, {"content": NOT_RUN, "error": NOT_RUN}) for call_id in unrun)
    for number, (call_id, result) in enumerate(results):
        yield {"id": f"{turn.response_id}-result-{number}", "role": "tool", "toolCallId": call_id, **result}


def unanswered(turn: Turn) -> list[ToolCall]:
    """The calls whose results may now come, in a turn that answers pauses."""
    calls: dict[str, ToolCall] = {}
    for message in turn.history if turn.answers else ():
        for step in message.steps:
            if isinstance(step, ToolCall):
                calls[step.id] = step
            elif isinstance(step, ToolResult):
                calls.pop(step.id, None)
    waiting = {call.id: call for call in _waiting_calls(turn)}
    return [*(calls | waiting).values()]


def user(message: Message) -> Json:
    return {"id": message.id, "role": "user", "content": _content(message)}


def _waiting_calls(turn: Turn) -> list[ToolCall]:
    pauses = (answer.pause for answer in turn.answers)
    return [ToolCall(pause.call_id, pause.name, pause.arguments) for pause in pauses if pause.call_id]


class _Transcript:
    """Each call stands once, with its result right after it, as models demand.

    A call with no result gets a stand-in, since a server might otherwise run it.
    """

    def __init__(self, seals: dict[str, Seal]) -> None:
        self.messages: list[Json] = []
        self._seals = seals
        self._unanswered: dict[str, tuple[ToolCall, Json]] = {}

    def add(self, message: Json) -> Json:
        self.messages.append(message)
        return message

    def add_message(self, message: Message) -> None:
        if message.role == "user":
            self.add(user(message))
            return
        for number, steps in enumerate(_rounds(message.steps or [Text(message.text)])):
            self._add_round(f"{message.id}-{number}", steps)

    def leave_open(self, call_ids: set[str]) -> None:
        """Ends the transcript at the calls that a resume answers: the question after them was ours."""
        waiting = {self._unanswered[one][1]["id"] for one in call_ids if one in self._unanswered}
        if waiting:
            while self.messages[-1]["role"] != "tool":
                self.messages.pop()
            self.messages = [message for message in self.messages if message["id"] not in waiting]

    def _add_round(self, round_id: str, steps: list[Step]) -> None:
        text = "".join(step.delta for step in steps if isinstance(step, Text))
        # A resumed response begins with the call that waited, which the transcript already has.
        calls = [step for step in steps if isinstance(step, ToolCall) and not self._waits(step)]
        seals = [self._seals.get(call.id, Seal()) for call in calls]
        self.messages += (reasoning for seal in seals for reasoning in seal.reasoning)
        if text or calls:
            said = self.add({"id": round_id, "role": "assistant", **({"content": text} if text else {})})
            if calls:
                said["toolCalls"] = [_call(call, seal) for call, seal in zip(calls, seals, strict=True)]
        for number, call in enumerate(calls):
            stand_in = {"id": f"{round_id}-{number}", "role": "tool", "toolCallId": call.id}
            self._unanswered[call.id] = call, self.add({**stand_in, "content": NO_RESULT})
        for result in steps:
            if isinstance(result, ToolResult) and result.id in self._unanswered:
                _, answer = self._unanswered.pop(result.id)
                answer["content"] = result.error or result.output
                answer |= _sealed(self._seals.get(result.id, Seal()).result)

    def _waits(self, call: ToolCall) -> bool:
        return call.id in self._unanswered and self._unanswered[call.id][0] == call


def _rounds(steps: Sequence[Step]) -> Iterator[list[Step]]:
    """Cuts a response into the model's rounds: text, then calls, then results."""
    order = {Text: 0, ToolCall: 1, ToolResult: 2}
    current: list[Step] = []
    for step in steps:
        if current and order[type(step)] < order[type(current[-1])]:
            yield current
            current = []
        current.append(step)
    yield current


def _call(call: ToolCall, seal: Seal) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function, **_sealed(seal.call)}


def _sealed(value: str | None) -> Json:
    return {} if value is None else {"encryptedValue": value}


def _content(message: Message) -> str | list[Json]:
    if not message.attachments:
        return message.text
    text = [{"type": "text", "text": message.text}] if message.text else []
    return [*text, *map(_file, message.attachments)]


def _file(file: Attachment) -> Json:
    family = file.media_type.partition("/")[0]
    return {
        "type": family if family in ("image", "audio", "video") else "document",
        "source": {"type": "data", "value": Base64(file), "mimeType": file.media_type},
        "metadata": {"filename": file.filename},
    }
