"""Rules on what a caller sends. They run before anything is stored or reaches an engine."""
