"""Any server with OpenAI's Responses API, however loosely it keeps to it."""
