"""A reverse proxy that makes any agent engine look like OpenAI's stateful Responses API."""
