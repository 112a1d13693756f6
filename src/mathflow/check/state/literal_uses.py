"""How the results of `+` and `*` on literal arrays are used, which decides what they mean."""

from __future__ import annotations

import ast
from collections import defaultdict
from typing import Literal, TypeAlias

from mathflow.check.state.values import List, Value
from mathflow.shapes.dtypes import DType
from mathflow.shapes.tensor import Tensor

Meaning: TypeAlias = Literal["python", "elementwise", "tensor"]


# A use as Python data outranks one that only arithmetic explains, and that a bare use as a tensor.
_PRECEDENCE: tuple[Meaning, ...] = ("python", "elementwise", "tensor")


_KINDS = ("bool", "int", "float", "complex")


class LiteralUses:
    def __init__(self) -> None:
        self.meanings: dict[ast.AST, Meaning] = {}
        self.dtypes: dict[ast.AST, DType] = {}
        # There is an undecided list, so that uses are worth reporting.
        self.open = False
        self._uses: defaultdict[ast.AST, set[Meaning]] = defaultdict(set)
        self._results: dict[int, tuple[Tensor, frozenset[ast.AST]]] = {}
        self._changed = False

    def record(self, value: Value, meaning: Meaning) -> None:
        if isinstance(value, List) and value.undecided:
            for site in value.undecided.sites:
                self._uses[site].add(meaning)

    def remember(self, result: Tensor, sites: frozenset[ast.AST]) -> None:
        self._results[id(result)] = result, sites

    def sites(self, value: Value) -> frozenset[ast.AST]:
        if isinstance(value, List) and value.undecided:
            return value.undecided.sites
        return self._results.get(id(value), (None, frozenset()))[1]

    def want(self, result: Tensor, dtype: DType) -> None:
        """Have the arithmetic behind a result done in this dtype, unless a wider one is wanted."""
        for site in self.sites(result):
            if not dtype.generic and width(dtype) > width(self.dtypes.get(site)):
                self.dtypes[site], self._changed = dtype, True

    def decide(self) -> bool:
        """Decide each site that has uses. Return whether the model must be evaluated again."""
        again = self._changed or any(uses != {"python"} for uses in self._uses.values())
        for site, uses in self._uses.items():
            self.meanings[site] = next(meaning for meaning in _PRECEDENCE if meaning in uses)
        self._uses.clear()
        self._changed = False
        return again


def width(dtype: DType | None) -> tuple[int, int]:
    known = dtype is not None and dtype.kind in _KINDS
    return (_KINDS.index(dtype.kind), dtype.bits or 0) if dtype and known else (-1, 0)
