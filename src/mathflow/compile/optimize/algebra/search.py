"""Finds the cheapest ways to compute some forms, for every sample of sizes at once."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from mathflow.compile.optimize.algebra.cost_model import Costs
from mathflow.compile.optimize.algebra.group import TooLarge
from mathflow.compile.optimize.algebra.group_sizes import Samples
from mathflow.compile.optimize.algebra.normal_form import Form
from mathflow.compile.optimize.algebra.normalising import Normaliser
from mathflow.compile.optimize.algebra.rewrites import Way, ways_of

# For each sample, whether a form is computed.
_Used: TypeAlias = dict[Form, NDArray[np.bool_]]
Recipe: TypeAlias = Mapping[Form, Way]

_MOST_WAYS = 2_500
_MOST_RECIPES = 16


class Search:
    def __init__(self, roots: list[Form], normaliser: Normaliser) -> None:
        self._roots = list(dict.fromkeys(roots))
        # Operands come before the forms that need them.
        self._ways: dict[Form, list[Way]] = {}
        self._count = 0
        self._chosen: dict[Form, NDArray[np.intp]] = {}
        self._step_costs: dict[Form, list[Samples]] = {}
        for root in self._roots:
            self._explore(root, normaliser)

    def _explore(self, form: Form, normaliser: Normaliser) -> bool:
        """Find the ways to compute a form, and tell whether there is any."""
        if form not in self._ways:
            ways = ways_of(form, normaliser)
            self._count += len(ways)
            if self._count > _MOST_WAYS:
                raise TooLarge
            self._ways[form] = [
                way for way in ways if all(self._explore(x.form, normaliser) for x in way.operands)
            ]
        return bool(self._ways[form])

    def recipes(self, costs: Costs, zeros: Samples, shared: Collection[Form]) -> Iterator[Recipe]:
        """Yield recipes that are the best found for some sample.

        With sharing, the best is too hard to find. So each root in turn takes its cheapest way,
        given what the others compute anyway. A second try starts with the user's `shared` forms
        counted as free, which finds those that pay only when they are used twice.
        """
        if not all(self._ways[root] for root in self._roots):
            return
        for form, ways in self._ways.items():
            self._step_costs[form] = [
                zeros + w.step.cost(costs, form.axes, w.operands) for w in ways
            ]
        seen: set[tuple[int, ...]] = set()
        for free in [(), shared][: 1 + bool(shared)]:
            used: dict[Form, _Used] = {root: {} for root in self._roots}
            for sweep in range(min(len(self._roots), 2)):
                for root in self._roots:
                    others = _union([used[other] for other in self._roots if other is not root])
                    self._choose(others, () if sweep else free)
                    used[root] = self._used_by(root, zeros == 0)
                yield from self._commonest(_union(used.values()), seen)

    def _choose(self, settled: _Used, free: Collection[Form]) -> None:
        best: dict[Form, Samples] = {}
        for form, ways in self._ways.items():
            if not ways:
                continue
            totals = np.array([
                sum((best[x] for x in {operand.form: 0 for operand in way.operands}), cost)
                for way, cost in zip(ways, self._step_costs[form], strict=True)
            ])  # fmt: skip
            chosen, best[form] = totals.argmin(0), totals.min(0) * (form not in free)
            if form in settled:
                chosen = np.where(settled[form], self._chosen[form], chosen)
                best[form] = np.where(settled[form], 0, best[form])
            self._chosen[form] = chosen

    def _used_by(self, root: Form, everywhere: NDArray[np.bool_]) -> _Used:
        used = {root: everywhere}
        for form in reversed(self._ways):
            if form in used:
                for index in np.unique(self._chosen[form][used[form]]):
                    where = used[form] & (self._chosen[form] == index)
                    for operand, _ in self._ways[form][index].operands:
                        used[operand] = used[operand] | where if operand in used else where
        return used

    def _commonest(self, used: _Used, seen: set[tuple[int, ...]]) -> Iterator[Recipe]:
        forms = list(used)
        columns = np.array([np.where(used[form], self._chosen[form], -1) for form in forms]).T
        for column, _ in Counter(map(tuple, columns.tolist())).most_common(_MOST_RECIPES):
            recipe = {x: self._ways[x][i] for x, i in zip(forms, column, strict=True) if i >= 0}
            if (key := tuple(sorted(map(id, recipe.values())))) not in seen:
                seen.add(key)
                yield recipe


def _union(all_used: Collection[_Used]) -> _Used:
    union: _Used = {}
    for used in all_used:
        for form, where in used.items():
            union[form] = union[form] | where if form in union else where
    return union
