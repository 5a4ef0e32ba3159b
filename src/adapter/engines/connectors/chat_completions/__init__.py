"""Any server with OpenAI's Chat Completions API. It keeps nothing, so it gets the whole thread each turn."""

from adapter.engines.connectors.chat_completions.connector import ChatCompletions

__all__ = ["ChatCompletions"]
