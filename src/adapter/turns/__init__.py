"""The life of a turn: plan, claim, run, commit; and reading, stopping and deleting it."""
