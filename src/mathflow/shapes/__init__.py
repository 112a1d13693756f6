"""Sizes, dtypes, tensor types and the reasoning about them. Imports nothing above itself."""
