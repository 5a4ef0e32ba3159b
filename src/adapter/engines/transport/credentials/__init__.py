"""Short-lived credentials for calls to an engine. A cloud's library is imported only for its own `kind`."""
