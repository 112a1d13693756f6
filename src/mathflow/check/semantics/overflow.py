"""Keeping sizes static where arithmetic on them could wrap.

A dynamic size is an int32 tensor, and the Python int that it stands for has no limit.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from mathflow.check.semantics import containers
from mathflow.check.state.values import Value
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

if TYPE_CHECKING:
    from mathflow.check.evaluator import Evaluator

_LARGE_FACTOR = 2**15


def pin_large(ev: Evaluator, size: Size) -> None:
    """Pin a result of arithmetic that holds a square or a large number."""
    if abs(size.constant) >= _LARGE_FACTOR**2 or any(
        monomial and (abs(factor) >= _LARGE_FACTOR or len(set(monomial)) < len(monomial))
        for monomial, factor in size.terms.items()
    ):
        ev.pin(size)


def pin_products(ev: Evaluator, number: Value) -> None:
    """Pin a size that becomes data, if it holds a product that no argument's elements bound."""
    if not isinstance(number, Size):
        return
    for product in (monomial for monomial in number.terms if len(monomial) > 1):
        symbols = Size({product: 1}).symbols
        given = (value for call in ev.frames[0].context.arguments for value in call.values())
        leaves = (leaf for value in given for leaf in containers.leaves(value))
        if not any(isinstance(leaf, Tensor) and symbols <= leaf.symbols for leaf in leaves):
            ev.pin(number)
