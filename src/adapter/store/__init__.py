"""Tables, queries and migrations. Each query is a plain function of a `Transaction`, run by `Database`."""
