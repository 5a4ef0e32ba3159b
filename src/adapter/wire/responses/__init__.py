"""The Responses API as a front."""
