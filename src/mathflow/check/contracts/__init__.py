"""Annotations: reading them, making values from them, and holding values and calls to them."""
