"""The HTTP routes. They decode, call `turns` or the store, and encode."""
