"""Reads a person's yes or no out of the message with which they answer a pause."""

from adapter.engines.yes_or_no.reading import YesOrNo

__all__ = ["YesOrNo"]
