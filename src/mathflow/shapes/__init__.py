"""Sizes, dtypes, tensor types and the reasoning about them. Imports nothing above itself."""

from mathflow.shapes import formatting as formatting
