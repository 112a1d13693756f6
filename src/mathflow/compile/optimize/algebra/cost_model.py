"""The cost model, in multiply-adds of a large matrix product on a CPU.

Its formulas serve both for samples of sizes and for symbolic sizes.
"""

import math
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeAlias

from mathflow.compile.graph import nodes
from mathflow.compile.optimize.algebra.formula import (
    Formula,
    is_one_pass,
    is_summed,
    is_view,
    shape_of,
)
from mathflow.compile.optimize.algebra.op_formulas import formula_of
from mathflow.compile.optimize.dataflow import Value, is_work
from mathflow.shapes.tensor import Axis, Shape

# A `Size`, or an array with one number for each sample.
Cost: TypeAlias = Any

# Starting any op at all.
OP = 100_000
# Reading or writing one element.
TOUCH = 12
# A transpose cannot both read and write in order.
_TRANSPOSE_TOUCHES = 4


class Costs:
    """Prices work, given how to measure an axis."""

    def __init__(self, measure: Callable[[Axis], Cost]) -> None:
        self._measure = measure
        self._volumes: dict[Shape, Cost] = {}
        self._prices: dict[Value, Cost] = {}
        self._formula_of = cache(formula_of)

    def volume(self, axes: Iterable[Axis]) -> Cost:
        axes = tuple(axes)
        if axes not in self._volumes:
            self._volumes[axes] = math.prod(map(self._measure, axes))
        return self._volumes[axes]

    def touching(self, *shapes: Shape) -> Cost:
        return OP + TOUCH * sum(map(self.volume, shapes))

    def factorising(self, matrix: Shape) -> Cost:
        return self.volume((*matrix, matrix[-1]))

    def substituting(self, side: Shape, size: Axis) -> Cost:
        """Solving once the matrix is factorised, which runs at half the speed of a product."""
        return 2 * self.volume((*side, size)) + self.touching(side, side)

    def inverting(self, matrix: Shape) -> Cost:
        return self.factorising(matrix) + self.substituting(matrix, matrix[-1])

    def of(self, value: Value) -> Cost:
        """Return the cost of one op, apart from its operands."""
        if value not in self._prices:
            self._prices[value] = self._price(value)
        return self._prices[value]

    def is_heavy(self, value: Value) -> bool:
        """Tell whether an op is more than one elementwise pass."""
        formula = self._formula_of(value)
        return formula is None or not is_one_pass(value, formula)

    def _price(self, value: Value) -> Cost:
        if isinstance(value.node, nodes.Support) and value.node.name == "solve_together":
            matrix, sides, _ = value.operands
            each = (self.substituting(side.shape, matrix.shape[-1]) for side in sides.operands)
            return 2 * OP + self.factorising(matrix.shape) + sum(each)
        if value.type is None or not is_work(value):
            return 0
        if value.op == "tf.linalg.triangular_solve":
            return self.substituting(value.shape, value.shape[-2])
        formula = self._formula_of(value)
        if formula is None:
            return OP if value.op is None else self.touching(value.shape, value.shape)
        shapes = [shape_of(operand.value) for operand in formula.operands]
        if formula.operands and formula.operands[0].role == "inverted":
            if len(shapes) == 1:
                return self.inverting(shapes[0])
            return self.factorising(shapes[0]) + self.substituting(shapes[1], shapes[0][-1])
        if formula.kind == "slice" or value.op == "tf.linalg.diag_part":
            return self.touching(value.shape)
        if is_view(value, formula):
            order = [label for label in formula.operands[0].labels if label in formula.axes]
            moved = order != sorted(order)
            return self.touching(*[value.shape] * _TRANSPOSE_TOUCHES) if moved else OP
        if len(shapes) > 1 and is_summed(value, formula):
            return self._contracting(value, formula)
        return self.touching(value.shape, *shapes)

    def _contracting(self, value: Value, formula: Formula) -> Cost:
        """Price a product of several operands as if it ran from left to right."""
        axes = formula.axes
        terms = [{x for x in operand.labels if x in axes} for operand in formula.operands]
        total, left = 0, terms[0]
        for place, right in enumerate(terms[1:], 2):
            result = (left | right) & set(range(len(value.shape))).union(*terms[place:])
            shapes = [tuple(axes[x] for x in sorted(term)) for term in (left, right, result)]
            total += self.volume(axes[x] for x in sorted(left | right)) + self.touching(*shapes)
            left = result
        return total
