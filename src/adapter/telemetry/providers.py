"""The names that OpenTelemetry's GenAI conventions have for providers."""

import functools
import re
from urllib.parse import urlsplit

BY_ENGINE = {"agentcore": "aws.bedrock", "vertex": "gcp.vertex_ai", "foundry": "azure.ai.inference"}
BY_HOST = {
    r"(.+\.)?api\.openai\.com": "openai",
    r".+\.openai\.azure\.com": "azure.ai.openai",
    r".+\.services\.ai\.azure\.com": "azure.ai.inference",
    r"bedrock-.+\.(amazonaws\.com|api\.aws)": "aws.bedrock",
    r"(.+-)?aiplatform\.googleapis\.com": "gcp.vertex_ai",
    r"generativelanguage\.googleapis\.com": "gcp.gemini",
    r"api\.anthropic\.com": "anthropic",
    r"api\.cohere\.(ai|com)": "cohere",
    r"api\.deepseek\.com": "deepseek",
    r"api\.groq\.com": "groq",
    r"api\.mistral\.ai": "mistral_ai",
    r"api\.perplexity\.ai": "perplexity",
    r"api\.x\.ai": "x_ai",
}


@functools.cache
def provider_name(engine: str, url: str) -> str:
    """The engine's own name if the conventions have none for it, or for the host that serves it."""
    host = urlsplit(url).hostname or ""
    by_host = (name for pattern, name in BY_HOST.items() if re.fullmatch(pattern, host))
    return BY_ENGINE.get(engine) or next(by_host, engine)
