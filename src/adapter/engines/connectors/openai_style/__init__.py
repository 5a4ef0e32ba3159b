"""What the connectors for Chat Completions and Responses upstreams share."""
