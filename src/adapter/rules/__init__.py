"""Policy on a normalised turn: rules, schemas and limits. docs/gateway.md is the reference."""
