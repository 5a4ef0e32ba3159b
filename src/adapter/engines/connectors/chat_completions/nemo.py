"""NeMo Agent Toolkit, whose ReAct agent runs and then streams nothing. Its unstreamed reply has the answer.

Nothing tells that agent from those that do stream before it has run, and no turn may run twice.
"""

from adapter.model.events import Failure

LOST_ANSWER = Failure(
    "NeMo Agent Toolkit ran the agent and streamed no answer. Until the config is loaded again, it is asked "
    'not to stream. Set `omit = ["stream"]` on the agent'
)


def is_only_closing_chunk(chunks: int, last: bytes) -> bool:
    """Whether a stream held nothing but the chunk with which this server ends each."""
    return chunks == 1 and b'"model":"unknown-model"' in last and b'"content":""' in last
