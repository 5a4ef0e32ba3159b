"""The stage that logs turns."""

import structlog

from adapter.model.ids import log_ids
from adapter.model.run_state import RunState
from adapter.model.spending import plain
from adapter.turns.stage import Stage

log = structlog.get_logger()


class TurnLog(Stage):
    """Writes one line for each turn, at its end."""

    def end(self, state: RunState) -> None:
        if (end := state.end) is None:
            return
        first, spent = state.first_delta_seconds, state.spent
        optional = {
            "backend": state.listed_backend,
            "unreachable": list(state.unreachable),
            "code": end.code,
            "detail": state.detail,
            "reseed": state.reseed,
            "secret_id": state.secret_id,
            **state.engine_ids,
            "estimated_tokens": spent and spent.estimated_tokens,
            "cost": spent and state.price and plain(spent.cost),
        }
        (log.warning if end.status == "failed" else log.info)(
            "turn",
            **log_ids(state.id),
            thread_id=state.thread_id,
            key=state.key,
            agent=state.agent,
            status=end.status,
            ms=round(state.seconds * 1000),
            first_delta_ms=None if first is None else round(first * 1000),
            input_tokens=state.usage.input_tokens,
            output_tokens=state.usage.output_tokens,
            **{name: value for name, value in optional.items() if value},
        )
