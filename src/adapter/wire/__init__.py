"""OpenAI's shapes, in and out. No I/O."""
