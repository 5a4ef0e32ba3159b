"""Keeps each thread on a machine of its own, where AgentCore Runtime hosts an A2A or AG-UI server.

The runtime starts a new machine for each request that names no session, and shares one among all that name
the same.
"""

import hashlib
import re
from urllib.parse import unquote, urlsplit

from adapter.config.agent import AgentSettings

SESSION_HEADER = "x-amzn-bedrock-agentcore-runtime-session-id"
# A gateway in front of the service keeps its path. A runtime is named by its ARN, or by its id and account.
_RUNTIME_PATH = re.compile(r"/runtimes/(?:arn:[\w-]+:bedrock-agentcore:|[^/]+/invocations)")


def is_agentcore(url: str) -> bool:
    parts = urlsplit(url)
    labels = (parts.hostname or "").split(".")
    return "bedrock-agentcore" in labels or bool(_RUNTIME_PATH.search(unquote(parts.path)))


def session_headers(url: str, session_id: str) -> dict[str, str]:
    """The headers for every call about this session, the first too. They are empty for any other host."""
    if not is_agentcore(url):
        return {}
    # The runtime takes 33 to 256 plain characters, which an engine's own id need not be.
    return {SESSION_HEADER: hashlib.sha256(session_id.encode()).hexdigest()}


def refuse_fixed_session(settings: AgentSettings) -> None:
    """Refuses a header that fixes the session. Call it in a connector's `Settings.__post_init__`."""
    if any(name.lower() == SESSION_HEADER for name in settings.headers):
        raise ValueError(
            "`headers` cannot name an AgentCore session, since all end users would share its machine. "
            "Remove that header: the adapter gives each thread a session of its own"
        )
