"""JSON lines on standard error."""

import atexit
import logging
import os
from collections import Counter
from datetime import UTC, datetime
from typing import Any

import msgspec
import structlog

from adapter.telemetry.log_writer import LogWriter


def _notice(count: int) -> bytes:
    line = {"count": count, "event": "log_lines_dropped", "level": "warning", "time": datetime.now(UTC)}
    return _encode(line) + b"\n"


writer = LogWriter(2, _notice)
os.register_at_fork(after_in_child=writer.start_afresh)
atexit.register(writer.flush)
warnings: Counter[str] = Counter()
"""This process's warnings and errors, by their event."""
os.register_at_fork(after_in_child=warnings.clear)


def configure() -> None:
    shared: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso", key="time"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[*shared, _count, structlog.processors.JSONRenderer(_encode)],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: _Stderr(),
        cache_logger_on_first_use=True,
    )
    libraries = _Libraries()
    renderer = structlog.processors.JSONRenderer()
    libraries.setFormatter(structlog.stdlib.ProcessorFormatter(renderer, foreign_pre_chain=shared))
    logging.basicConfig(level=logging.WARNING, handlers=[libraries], force=True)
    logging.captureWarnings(True)


def _count(_: object, __: str, line: structlog.typing.EventDict) -> structlog.typing.EventDict:
    if line["level"] != "info":
        warnings[line["event"]] += 1
    return line


class _Stderr:
    def msg(self, line: bytes) -> None:
        writer.add(line + b"\n")

    debug = info = warning = error = exception = critical = msg


class _Libraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warnings["library"] += 1  # its own event is any text
        writer.add(self.format(record).encode() + b"\n")


def _encode(line: dict[str, Any], **_: Any) -> bytes:
    return msgspec.json.encode(line, enc_hook=repr)
