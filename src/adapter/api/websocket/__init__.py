"""The Responses API over WebSocket: many turns on one connection, through the same route as a POST."""
