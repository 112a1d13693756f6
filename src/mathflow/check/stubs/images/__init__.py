"""The libraries that load and resize pictures."""
