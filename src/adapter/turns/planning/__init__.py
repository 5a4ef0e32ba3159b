"""From a request to a claimed turn."""
