"""Any server with OpenAI's Chat Completions API. It keeps nothing, so it gets the whole thread each turn."""
