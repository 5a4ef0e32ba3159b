"""The plain types of a turn and its events. They import nothing else of the package."""
