"""From a claimed turn to its stored end."""
