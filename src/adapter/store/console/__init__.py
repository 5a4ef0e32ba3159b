"""The queries that only the operators' console runs."""
