"""JSON lines on standard error, one for each turn."""

import atexit
import logging
import os
from datetime import UTC, datetime
from typing import Any

import msgspec
import structlog

from adapter.model.report import TurnReport
from adapter.telemetry.log_writer import LogWriter

log = structlog.get_logger()


def _notice(count: int) -> bytes:
    line = {"count": count, "event": "log_lines_dropped", "level": "warning", "time": datetime.now(UTC)}
    return _encode(line) + b"\n"


writer = LogWriter(2, _notice)
os.register_at_fork(after_in_child=writer.start_afresh)
atexit.register(writer.flush)


def configure() -> None:
    shared: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso", key="time"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[*shared, structlog.processors.JSONRenderer(_encode)],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: _Stderr(),
        cache_logger_on_first_use=True,
    )
    libraries = _Libraries()
    renderer = structlog.processors.JSONRenderer()
    libraries.setFormatter(structlog.stdlib.ProcessorFormatter(renderer, foreign_pre_chain=shared))
    logging.basicConfig(level=logging.WARNING, handlers=[libraries], force=True)
    logging.captureWarnings(True)


class _Stderr:
    def msg(self, line: bytes) -> None:
        writer.add(line + b"\n")

    debug = info = warning = error = exception = critical = msg


class _Libraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        writer.add(self.format(record).encode() + b"\n")


def _encode(line: dict[str, Any], **_: Any) -> bytes:
    return msgspec.json.encode(line, enc_hook=repr)


class TurnLog:
    def started(self, report: TurnReport) -> None:
        """A turn has one line, at its end."""

    def ended(self, report: TurnReport) -> None:
        first = report.first_delta_seconds
        optional = {
            "backend": report.backend,
            "unreachable": report.unreachable,
            "code": report.code,
            "detail": report.detail,
            "reseed": report.reseed,
        }
        (log.warning if report.status == "failed" else log.info)(
            "turn",
            request_id=f"req_{report.id}",
            response_id=f"resp_{report.id}",
            thread_id=report.thread_id,
            key=report.key,
            agent=report.agent,
            status=report.status,
            ms=round(report.seconds * 1000),
            first_delta_ms=None if first is None else round(first * 1000),
            input_tokens=report.input_tokens,
            output_tokens=report.output_tokens,
            **{name: value for name, value in optional.items() if value},
        )
