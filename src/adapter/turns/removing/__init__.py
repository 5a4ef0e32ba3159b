"""Working off the list of removals, in the store and in engines."""
