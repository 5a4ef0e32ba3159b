"""TOML to frozen structs, with errors that name the setting."""
