"""One run of the probe: the conversation, its display, its recording and its checklist."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console

from adapter.engines.agent import Agent
from adapter.engines.redaction import Redactor
from adapter.model.turn import Attachment
from adapter.probe import recording, terminal
from adapter.probe.checklist import Checklist, Finding
from adapter.probe.conversation import CANCELLED_TURN, PROMPTS, Conversation, ProbedTurn
from adapter.probe.recording import RecordedTurn
from adapter.probe.transports import Recorder, Replayer


@dataclass(frozen=True, slots=True, kw_only=True)
class ProbeOptions:
    prompts: Sequence[str]
    """They replace the first of the usual ones."""
    files: Sequence[Attachment]
    vars: dict[str, Any]
    extra_fields: dict[str, Any]
    skip: Collection[str]
    seconds: float
    record: Path | None
    replay: Path | None


async def probe(agent: Agent, options: ProbeOptions, redactor: Redactor, console: Console) -> bool:
    """Whether nothing on the checklist was missed."""
    if options.record:
        recording.check_target(options.record)
    replayed = recording.read(options.replay).turns if options.replay else None
    prompts = (
        [turn.prompt for turn in replayed]
        if replayed
        else [*options.prompts, *PROMPTS[len(options.prompts) :]]
    )
    if replayed:
        agent.upstream.fetch_no_credentials()
    replayer = Replayer(redactor)
    recorder = Recorder(replayer if replayed else agent.upstream.transport, redactor)
    agent.upstream.transport = recorder
    conversation = Conversation(agent, options.vars, options.extra_fields, options.seconds)
    exchanges: list[ProbedTurn] = []
    recorded: list[RecordedTurn] = []
    try:
        for index, prompt in enumerate(prompts[: CANCELLED_TURN + ("cancel" not in options.skip)]):
            replayer.load(replayed[index].calls if replayed else ())
            recorder.read_on = options.record is not None and index != CANCELLED_TURN
            exchange = await conversation.say(
                prompt, () if index else options.files, cancel=index == CANCELLED_TURN
            )
            exchanges.append(exchange)
            calls = replayed[index].calls if replayed else await recorder.take()
            recorded.append(RecordedTurn(redactor.text(prompt), calls, recording.outcome(exchange, redactor)))
            terminal.print_exchange(console, index + 1, exchange, redactor)
            if exchange.failure:
                break
    finally:
        await conversation.close()

    findings = Checklist(agent, exchanges, redactor).findings(None if options.record else replayed)
    findings |= {name: Finding("n/a", "skipped") for name in options.skip if name in findings}
    terminal.print_checklist(console, findings, redactor)
    if options.record:
        # Turns that a replay did not get to are kept.
        recording.write(options.record, recorded + (replayed or [])[len(recorded) :])
    return all(finding.verdict != "miss" for finding in findings.values())
