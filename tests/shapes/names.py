"""Declared sizes, as a signature would make them."""

from functools import cache

from mathflow.shapes.size import Size, Symbol


@cache
def named(name):
    """Equal names are one symbol."""
    return Size.of(Symbol(name, flexible=False))
