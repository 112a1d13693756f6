"""Random integer expressions, read as sizes, as numbers and as z3 terms.

MATHFLOW_EXAMPLES scales how many each test draws, as it does for the rules.
"""

import itertools
import operator
import os
import random

import z3

from mathflow.shapes import conditions
from mathflow.shapes.size import Size, maximum, minimum
from tests.shapes.names import named

SYMBOLS = {
    "A": named("A"),
    "B": named("B"),
    "n": Size.fresh("n"),
    "s": Size.fresh("s", signed=True),
}
RANGES = {"A": range(9), "B": range(5), "n": range(5), "s": range(-3, 4)}

_RING = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_DIVISIONS = {"//": operator.floordiv, "%": operator.mod}
_ON_NUMBERS = {**_RING, **_DIVISIONS, "min": min, "max": max}
_ON_SIZES = {**_RING, **_DIVISIONS, "min": minimum, "max": maximum}
_ON_TERMS = {
    **_RING,
    "//": operator.truediv,
    "%": operator.mod,
    "min": lambda a, b: z3.If(a < b, a, b),
    "max": lambda a, b: z3.If(a < b, b, a),
}


def generators(count):
    scale = int(os.environ.get("MATHFLOW_EXAMPLES", "12")) / 12
    return map(random.Random, range(int(count * scale)))


def expression(rng, names, depth, linear=False):
    """A name, an int or `(operator, left, right)`. A linear one scales and divides by ints > 0."""
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(names) if rng.random() < 0.75 else rng.randint(-2, 6)
    symbol = rng.choice(["+", "+", "-", "-", "*", "//", "//", "%", "min", "max"])
    left = expression(rng, names, depth - 1, linear)
    if symbol in ("*", "//", "%") and (linear or rng.random() < 0.65):
        return symbol, left, rng.choice([2, 2, 3, 4, 6, 1 if linear else -2])
    return symbol, left, expression(rng, names, rng.randrange(depth), linear)


def _fold(tree, leaf, operations):
    if isinstance(tree, tuple):
        return operations[tree[0]](*(_fold(side, leaf, operations) for side in tree[1:]))
    return leaf(tree)


def as_number(tree, point):
    """Return the value at a point, or None where it divides by zero."""
    try:
        return _fold(tree, lambda leaf: point.get(leaf, leaf), _ON_NUMBERS)
    except ZeroDivisionError:
        return None


def as_size(tree):
    return _fold(tree, lambda leaf: Size.of(SYMBOLS.get(leaf, leaf)), _ON_SIZES)


def as_term(tree):
    return _fold(tree, lambda leaf: (z3.Int if leaf in SYMBOLS else z3.IntVal)(leaf), _ON_TERMS)


def sized_expression(rng, names, depth, linear=False):
    """Return an expression that does not always divide by zero, and its size."""
    while True:
        tree = expression(rng, names, depth, linear)
        try:
            return tree, as_size(tree)
        except ZeroDivisionError:
            assert all(as_number(tree, point) is None for point in points(names)), tree


def some_names(rng):
    return rng.sample(sorted(SYMBOLS), rng.choice([1, 2, 2]))


def points(names):
    for numbers in itertools.product(*(RANGES[name] for name in names)):
        yield dict(zip(names, numbers, strict=True))


def by_symbol(point):
    return {SYMBOLS[name].atom: number for name, number in point.items()}


RELATIONS = {
    operator.ge: conditions.at_least,
    operator.eq: conditions.equal,
    operator.ne: lambda a, b: conditions.equal(a, b).negated(),
}


class Claim:
    """A random comparison, with an opinion of its own on where it holds."""

    def __init__(self, rng, names, depth, linear=False):
        self.test = rng.choice([operator.ge, *RELATIONS])
        self.left, left = sized_expression(rng, names, depth, linear)
        self.right, right = sized_expression(rng, names, rng.randrange(depth), linear)
        if rng.random() < 0.3:
            divisor = rng.choice([2, 3, 4] if linear else [2, 3, 4, *names])
            self.test, self.left, self.right = (
                operator.eq,
                ("%", self.left, divisor),
                rng.randrange(2),
            )
            left, right = as_size(self.left), self.right
        self.condition = RELATIONS[self.test](left, right)

    def at(self, point):
        sides = as_number(self.left, point), as_number(self.right, point)
        return None if None in sides else self.test(*sides)

    def term(self):
        return self.test(as_term(self.left), as_term(self.right))

    def __repr__(self):
        return f"{self.left} {self.test.__name__} {self.right}"
