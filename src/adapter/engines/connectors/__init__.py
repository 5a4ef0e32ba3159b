"""One for each protocol. `engines.mapped` is the connector whose protocol a TOML file describes."""
