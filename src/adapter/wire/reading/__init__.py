"""From a request's bytes to one `TurnRequest`."""
