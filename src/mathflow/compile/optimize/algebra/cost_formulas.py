"""The costs of some plans as short formulas for the generated source, and in words."""

import ast
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from mathflow.compile.graph import nodes
from mathflow.compile.optimize.algebra.cost_model import MULTIPLY_ADD, OP
from mathflow.compile.optimize.dataflow import Value
from mathflow.shapes.size import Size, Symbol
from mathflow.shapes.tensor import Axis

# A product of sizes, by their places in the list of sizes.
_Monomial: TypeAlias = tuple[int, ...]
_Mask: TypeAlias = NDArray[np.bool_]

_SAMPLES = 1_500
_LARGEST_SIZE, _LARGEST_LONE_SIZE = 5_000, 100_000
# A term is left out if that never leads to a plan that costs more than this many times the best.
_MOST_REGRET = 1.1
_THRESHOLDS = (2, 5, 10, 20, 50, 100, 200, 500, 1_000, 2_000, 5_000, 10_000, 50_000)


class CostFormulas:
    """`totals` holds the whole cost of each plan, as a polynomial in the `symbols`."""

    def __init__(self, totals: Sequence[Size], symbols: Mapping[Symbol, Axis]) -> None:
        self._names = [
            str(x) if str(x).isidentifier() and str(x) != "None" else symbol.name
            for symbol, x in symbols.items()
        ]
        terms = [
            {tuple(sorted(map(list(symbols).index, atoms))): n for atoms, n in total.ordered()}  # type: ignore[arg-type]
            for total in totals
        ]
        self._monomials: list[_Monomial] = sorted(set().union(*terms), key=lambda m: (-len(m), m))
        exact = np.array([[each.get(m, 0) for m in self._monomials] for each in terms], np.float64)
        largest = _LARGEST_LONE_SIZE if len(symbols) == 1 else _LARGEST_SIZE
        self._sizes = np.floor(largest ** np.random.default_rng(0).random((len(symbols), _SAMPLES)))
        self._values = np.array([self._sizes[list(m)].prod(0) for m in self._monomials])
        self._costs = exact @ self._values + 4 * OP
        self._coefficients = self._shortened(exact)

    def _shortened(self, exact: NDArray[np.float64]) -> NDArray[np.float64]:
        """Drop what all plans cost, round to two digits, and drop the terms that hardly count."""
        own = (exact - exact.min(0)) / MULTIPLY_ADD
        short = np.array([[float(f"{number:.2g}") for number in row] for row in own])
        allowed = np.maximum(self._paid(short), _MOST_REGRET * self._costs.min(0))
        for column in reversed(range(len(self._monomials))):
            for rows in [slice(None), *range(len(short))]:
                trial = short.copy()
                trial[rows, column] = 0
                if (trial != short).any() and (self._paid(trial) <= allowed).all():
                    short = trial
        return short

    def _picked(self, coefficients: NDArray[np.float64]) -> NDArray[np.intp]:
        picked: NDArray[np.intp] = (coefficients @ self._values).argmin(0)
        return picked

    def _paid(self, coefficients: NDArray[np.float64]) -> NDArray[np.float64]:
        paid: NDArray[np.float64] = self._costs[self._picked(coefficients), np.arange(_SAMPLES)]
        return paid

    def table(self, plans: Sequence[Value], sizes: Sequence[Value]) -> Value:
        """Return a dict from each plan to its cost."""
        keys: list[ast.expr | None] = [nodes.Hole(index) for index in range(len(plans))]
        costs = [self._syntax(row, len(plans)) for row in self._coefficients]
        operands = (*plans, *sizes)
        return Value(nodes.Python(ast.Dict(keys, costs), tuple(x.node for x in operands)), operands)

    def _syntax(self, coefficients: NDArray[np.float64], first_hole: int) -> ast.expr:
        terms: list[ast.expr] = []
        for monomial, number in zip(self._monomials, coefficients.tolist(), strict=True):
            factors: list[ast.expr] = [ast.Constant(int(number) if number % 1 == 0 else number)]
            for place, power in Counter(monomial).items():
                size = nodes.Hole(first_hole + place)
                factors.append(
                    size if power == 1 else ast.BinOp(size, ast.Pow(), ast.Constant(power))
                )
            if number:
                terms.append(_joined(factors[number == 1 and bool(monomial) :], ast.Mult()))
        return _joined(terms or [ast.Constant(0)], ast.Add())

    def when_it_wins(self, plan: int) -> str:
        """Say it by the one or two comparisons that come closest."""
        wins = self._picked(self._coefficients) == plan
        if wins.all():
            return "Wins at any size."
        if not wins.any():
            return "For empty operands, and for floats narrower than float32."
        # Samples count by how much the choice matters there.
        rival = np.delete(self._costs, plan, 0).min(0)
        weights = np.minimum(np.abs(np.log(rival / self._costs[plan])), 0.5) + 1e-3

        def fit(option: tuple[str, _Mask]) -> float:
            return float(weights @ (wins & option[1]) / (weights @ (wins | option[1])))

        if fit(("", np.ones(_SAMPLES, np.bool_))) > 0.9:
            return "Wins at most sizes."
        simple = sorted(self._comparisons(), key=fit, reverse=True)
        best = simple[0]
        for _ in range(2):
            joined = (
                option
                for text, holds in simple
                for option in [
                    (f"{best[0]} and {text}", best[1] & holds),
                    (f"{best[0]} or {text}", best[1] | holds),
                ]
                if not (" and " in option[0] and " or " in option[0])
            )
            longer = max(joined, key=fit)
            best = longer if fit(longer) > fit(best) + 0.08 else best
        return f"Wins roughly when {best[0]}."

    def _comparisons(self) -> Iterator[tuple[str, _Mask]]:
        sizes = list(zip(self._names, self._sizes, strict=True))
        for (a, x), (b, y) in itertools.permutations(sizes, 2):
            yield from [
                (f"{a} < {b}", x < y),
                (f"{a} < {b} / 3", 3 * x < y),
                (f"{a} < 3 * {b}", x < 3 * y),
            ]
        for (name, size), limit in itertools.product(sizes, _THRESHOLDS):
            yield from [(f"{name} < {limit}", size < limit), (f"{name} >= {limit}", size >= limit)]


def _joined(parts: Sequence[ast.expr], operator: ast.operator) -> ast.expr:
    whole = parts[0]
    for part in parts[1:]:
        whole = ast.BinOp(whole, operator, part)
    return whole
