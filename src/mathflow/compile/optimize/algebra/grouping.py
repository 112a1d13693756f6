"""Finds the values that must be planned together, and rewrites each such group.

A root is a value that must exist as it is, because something other than algebra uses it. Between a
group's inputs and its roots, any value may go. Roots that share such a value are one group.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from mathflow.compile.optimize import dataflow
from mathflow.compile.optimize.algebra.formula import (
    Formula,
    Operand,
    is_one_pass,
    is_summed,
    is_triangular,
    is_view,
)
from mathflow.compile.optimize.algebra.group import Group, TooLarge
from mathflow.compile.optimize.algebra.op_formulas import formula_of
from mathflow.compile.optimize.dataflow import Value

_MOST_FACTORS = 16
_FEWEST_FACTORS = 4
_MOST_DEPTH = 32
_MOST_ROOTS = 6


def rewrite(results: list[Value]) -> bool:
    """Rewrite the algebra that the results need, and tell whether anything changed."""
    everything = dataflow.ordered(results)
    formulas = {value: found for value in everything if (found := formula_of(value))}
    operands = {value: [x.value for x in formula.operands] for value, formula in formulas.items()}
    kept = {value for value in formulas if value.anchored}
    # The list of an `add_n` is no user of its own.
    lists = {x for value in formulas if value.op == "tf.add_n" for x in value.operands}
    for user in everything:
        user.epoch = max([user.epoch, *(operand.epoch for operand in user.operands)])
        if user not in lists:
            kept.update(x for x in user.operands if x not in operands.get(user, ()))
    kept.update(_squared_products(formulas))
    return _Grouper(formulas, kept).rewrite(list(formulas), _MOST_FACTORS, share=True)


def _squared_products(formulas: dict[Value, Formula]) -> Iterator[Value]:
    """Yield each `t` of a `transpose(t) @ t`, if a product of matrices goes into it.

    Where that product cancels, another order would lose twice the digits, and could make a sum of
    squares negative.
    """
    contracted: set[Value] = set()
    # For each view, the tensor that it shows, and the view's axis for each axis of that tensor.
    views: dict[Value, Operand] = {}
    for value, formula in formulas.items():
        operands = [_behind(operand, views) for operand in formula.operands]
        if is_view(value, formula):
            views[value] = operands[0]
        summed = Counter(
            (operand.value, axis, label)
            for operand in operands
            for axis, label in enumerate(operand.labels)
            if label >= len(value.shape) and operand.value in contracted
        )
        yield from (tensor for (tensor, _, _), count in summed.items() if count > 1)
        is_product = len(operands) > 1 and is_summed(value, formula)
        if is_product or any(operand.value in contracted for operand in operands):
            contracted.add(value)


def _behind(operand: Operand, views: dict[Value, Operand]) -> Operand:
    """Return the tensor that a view shows, under the view's labels. An axis it drops gets -1."""
    if (shown := views.get(operand.value)) is None:
        return operand
    labels = dict(enumerate(operand.labels))
    return Operand(shown.value, tuple(labels.get(axis, -1) for axis in shown.labels))


class _Grouper:
    def __init__(self, formulas: dict[Value, Formula], kept: set[Value]) -> None:
        self._formulas = formulas
        self._kept = kept
        # A transpose of an input, `eye`, `ones` and `diag` are in no group. Any may look into them.
        self._light: set[Value] = set()
        for value, formula in formulas.items():
            cheap = formula.identity or not formula.operands or is_view(value, formula)
            if cheap and not value.anchored and not self._inner(value):
                self._light.add(value)

    def _inner(self, value: Value) -> list[Value]:
        """Return the operands that may go, and that only this value's group may look into."""
        found = (operand.value for operand in self._formulas[value].operands)
        return [
            x for x in found if x in self._formulas and x not in self._kept and x not in self._light
        ]

    def rewrite(self, members: list[Value], most_factors: int, share: bool) -> bool:
        members = [value for value in members if value not in self._light]
        self._limit(members, most_factors)
        changed = False
        for part in self._connected(members, share):
            group = self._group(part)
            if not _is_promising(group):
                continue
            if len(group.roots) > _MOST_ROOTS or not _is_simultaneous(group):
                uses = Counter(x for value in part for x in set(self._inner(value)))
                self._kept.update(value for value, count in uses.items() if count > 1)
                changed |= self.rewrite(part, most_factors, share=False)
                continue
            # Most networks never get here, and so never load the search.
            from mathflow.compile.optimize.algebra.planner import replan

            try:
                changed |= replan(group)
            except TooLarge:
                if most_factors > _FEWEST_FACTORS:
                    changed |= self.rewrite(part, most_factors * 2 // 3, share)
        return changed

    def _limit(self, members: list[Value], most_factors: int) -> None:
        """Make more roots, until none has too many factors or is nested too deeply."""
        factors: dict[Value, int] = {}
        depth: dict[Value, int] = {}
        for value in members:
            count = max(len(self._formulas[value].operands), 1)
            while True:
                inner = self._inner(value)
                factors[value] = count + sum(factors[x] - 1 for x in inner)
                depth[value] = 1 + max((depth[x] for x in inner), default=0)
                if not inner or (factors[value] <= most_factors and depth[value] <= _MOST_DEPTH):
                    break
                self._kept.add(max(inner, key=lambda x: (factors[x], depth[x])))

    def _connected(self, members: list[Value], share: bool) -> Iterable[list[Value]]:
        leaders = {value: value for value in members}

        def leader(value: Value) -> Value:
            while leaders[value] is not value:
                leaders[value] = value = leaders[leaders[value]]
            return value

        first_solves: dict[Value, Value] = {}
        for value in members:
            joined = self._inner(value)
            if share:
                matrices = [x.value for x in self._formulas[value].operands if x.role == "inverted"]
                joined += [first_solves.setdefault(matrix, value) for matrix in matrices]
            for other in joined:
                leaders[leader(other)] = leader(value)
        parts: dict[Value, list[Value]] = {}
        for value in members:
            parts.setdefault(leader(value), []).append(value)
        return parts.values()

    def _group(self, part: list[Value]) -> Group:
        roots = [value for value in part if value in self._kept]
        members = set(part)

        def is_outside(value: Value) -> bool:
            return not (value in members or value in self._light or dataflow.is_spelled(value))

        inside = [x for x in dataflow.ordered(roots, is_outside) if x in self._formulas]
        formulas = {value: self._formulas[value] for value in inside}
        inputs: dict[Value, None] = {}
        pending = [operand for value in reversed(inside) for operand in reversed(value.operands)]
        while pending:
            value = pending.pop()
            if dataflow.is_spelled(value):
                pending += value.operands
            elif value not in formulas or value in roots:
                inputs[value] = None
        return Group(roots, formulas, inputs)


def _is_simultaneous(group: Group) -> bool:
    """Tell whether no effect parts the roots and none needs another, so one plan can give all."""
    if len({root.epoch for root in group.roots}) > 1:
        return False
    return len(group.roots) < 2 or set(group.roots).isdisjoint(dataflow.ordered(group.inputs))


def _is_promising(group: Group) -> bool:
    """Tell at a glance whether a search could find anything. In most networks it cannot."""
    built: set[Value] = set()
    multiplied: Counter[Value] = Counter()
    for value, formula in group.formulas.items():
        operands = [operand.value for operand in formula.operands]
        one_pass = is_one_pass(value, formula)
        after_building = any(operand in built for operand in operands)
        if (after_building and not one_pass) or len(operands) > 2:
            return True
        if value.op == "tf.linalg.solve" and any(map(is_triangular, group.inputs)):
            return True
        if after_building or (not one_pass and formula.kind != "slice" and _builds(formula)):
            built.add(value)
        if not one_pass:
            multiplied.update(set(operands))
    return any(count > 1 for count in multiplied.values())


def _builds(formula: Formula) -> bool:
    return (
        len(formula.operands) != 1 or bool(formula.identity) or formula.operands[0].role != "plain"
    )
