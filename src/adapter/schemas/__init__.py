"""Checks callers' JSON Schemas, and answers against them, in child processes that have limits."""
