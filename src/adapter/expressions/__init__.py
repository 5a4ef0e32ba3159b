"""CEL, templates and RE2 patterns, for rules and mappings alike."""
