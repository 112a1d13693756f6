"""Finds the values that must be planned together, and rewrites each such group.

A root is a value that must exist as it is, because something other than algebra uses it. Between a
group's inputs and its roots, any value may go. Roots that share such a value are one group.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from mathflow.graph import nodes
from mathflow.optimize import values
from mathflow.optimize.algebra import choice, costs, plans
from mathflow.optimize.algebra.layouts import Ops
from mathflow.optimize.algebra.meaning import Meaning, is_triangular, meaning_of
from mathflow.optimize.algebra.reading import Reader
from mathflow.optimize.algebra.search import Search, TooLarge
from mathflow.optimize.algebra.sizes import Sizes
from mathflow.optimize.values import Value
from mathflow.shapes.dtypes import DType

_MOST_FACTORS = 16
_FEWEST_FACTORS = 4
_MOST_DEPTH = 32
_MOST_ROOTS = 6


@dataclass(slots=True)
class _Group:
    roots: list[Value]
    # Of the roots and of all that they may look into, operands first.
    meanings: dict[Value, Meaning]
    inputs: dict[Value, None]


def rewrite(results: list[Value]) -> bool:
    """Rewrite the algebra that the results need, and tell whether anything changed."""
    everything = values.ordered(results)
    meanings = {value: found for value in everything if (found := meaning_of(value))}
    operands = {value: [x.value for x in meaning.operands] for value, meaning in meanings.items()}
    kept = {value for value in meanings if value.anchored}
    for user in everything:
        kept.update(x for x in user.operands if x not in operands.get(user, ()))
    return _Grouper(meanings, kept).rewrite(list(meanings), _MOST_FACTORS, share=True)


class _Grouper:
    def __init__(self, meanings: dict[Value, Meaning], kept: set[Value]) -> None:
        self._meanings = meanings
        self._kept = kept
        # A transpose of an input, `eye`, `ones` and `diag` are in no group. Any may look into them.
        self._light: set[Value] = set()
        for value, meaning in meanings.items():
            cheap = meaning.identity or not meaning.operands or costs.is_view(value, meaning)
            if cheap and not value.anchored and not self._inner(value):
                self._light.add(value)

    def _inner(self, value: Value) -> list[Value]:
        """Return the operands that may go, and that only this value's group may look into."""
        found = (operand.value for operand in self._meanings[value].operands)
        return [
            x for x in found if x in self._meanings and x not in self._kept and x not in self._light
        ]

    def rewrite(self, members: list[Value], most_factors: int, share: bool) -> bool:
        members = [value for value in members if value not in self._light]
        self._limit(members, most_factors)
        changed = False
        for part in self._connected(members, share):
            group = self._group(part)
            if not _is_promising(group):
                continue
            if len(group.roots) > _MOST_ROOTS or _is_circular(group):
                uses = Counter(x for value in part for x in set(self._inner(value)))
                self._kept.update(value for value, count in uses.items() if count > 1)
                changed |= self.rewrite(part, most_factors, share=False)
                continue
            try:
                changed |= _rewrite(group)
            except TooLarge:
                if most_factors > _FEWEST_FACTORS:
                    changed |= self.rewrite(part, most_factors * 2 // 3, share)
        return changed

    def _limit(self, members: list[Value], most_factors: int) -> None:
        """Make more roots, until none has too many factors or is nested too deeply."""
        factors: dict[Value, int] = {}
        depth: dict[Value, int] = {}
        for value in members:
            count = max(len(self._meanings[value].operands), 1)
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
                matrices = [x.value for x in self._meanings[value].operands if x.role == "inverted"]
                joined += [first_solves.setdefault(matrix, value) for matrix in matrices]
            for other in joined:
                leaders[leader(other)] = leader(value)
        parts: dict[Value, list[Value]] = {}
        for value in members:
            parts.setdefault(leader(value), []).append(value)
        return parts.values()

    def _group(self, part: list[Value]) -> _Group:
        roots = [value for value in part if value in self._kept]
        members = set(part)
        inside = values.ordered(roots, lambda x: x not in members and x not in self._light)
        meanings = {value: self._meanings[value] for value in inside}
        inputs: dict[Value, None] = {}
        pending = [operand for value in reversed(inside) for operand in reversed(value.operands)]
        while pending:
            value = pending.pop()
            if values.is_spelled(value):
                pending += value.operands
            elif value not in meanings or value in roots:
                inputs[value] = None
        return _Group(roots, meanings, inputs)


def _is_circular(group: _Group) -> bool:
    """Tell whether one root needs another, so that they cannot be computed at one go."""
    return len(group.roots) > 1 and not set(group.roots).isdisjoint(values.ordered(group.inputs))


def _is_promising(group: _Group) -> bool:
    """Tell at a glance whether a search could find anything. In most networks it cannot."""
    built: set[Value] = set()
    multiplied: Counter[Value] = Counter()
    for value, meaning in group.meanings.items():
        operands = [operand.value for operand in meaning.operands]
        one_pass = costs.is_one_pass(value, meaning)
        after_building = any(operand in built for operand in operands)
        if (after_building and not one_pass) or len(operands) > 2:
            return True
        if value.op == "tf.linalg.solve" and any(map(is_triangular, group.inputs)):
            return True
        if after_building or (not one_pass and meaning.kind != "slice" and _builds(meaning)):
            built.add(value)
        if not one_pass:
            multiplied.update(set(operands))
    return any(count > 1 for count in multiplied.values())


def _builds(meaning: Meaning) -> bool:
    return (
        len(meaning.operands) != 1 or bool(meaning.identity) or meaning.operands[0].role != "plain"
    )


def _rewrite(group: _Group) -> bool:
    assert group.roots[0].type is not None
    dtype, inputs = group.roots[0].type.dtype, group.inputs
    if (spelled_dtype := _spelled(dtype, inputs)) is None:
        return False
    # Plans are made of copies of the roots, since the roots themselves will become the results.
    copies = {root: values.copy(root) for root in group.roots}
    meanings = {copies.get(value, value): meaning for value, meaning in group.meanings.items()}
    table = values.Table(meanings)
    sizes = Sizes(meanings, inputs, table)
    ops = Ops(dtype, spelled_dtype, table)
    reader = Reader(meanings, ops, sizes)
    roots = {copy: reader.read(copy) for copy in copies.values()}
    search = Search([factor.form for factor in roots.values()], reader)

    prices = costs.Costs(sizes.sampled)
    users = values.users_of(meanings)
    shared = {reader.read(value).form for value in meanings if len(users[value]) > 1}
    recipes = search.recipes(prices, sizes.zeros, shared)
    found = (plans.carry_out(recipe, roots, inputs, ops) for recipe in recipes)
    others = list({plan.results: plan for plan in found}.values())
    written = plans.Plan.of(list(roots), inputs)
    guarded = dtype.generic or (reader.divides and bool(sizes.variables()))
    kept = choice.worth_keeping(written, others, prices, sizes.zeros, guarded)
    if kept == [written] or any(0 in value.shape for value in meanings):
        return False
    results = kept[0].results if len(kept) == 1 else choice.chosen(kept, sizes, inputs, ops)
    note = _note(kept, written)
    for root, result in zip(group.roots, results, strict=True):
        if result is not copies[root]:
            # A result that another one needs stays a value of its own.
            needed = any(result in values.ordered(x.operands, inputs.__contains__) for x in results)
            root.notes = ()
            root.become(values.op("tf.identity", root.type, result) if needed else result, note)
    return True


def _spelled(dtype: DType, inputs: Iterable[Value]) -> Value | None:
    """Return code for a dtype. One that is not known yet is read from an input."""
    if not dtype.generic:
        return values.literal(dtype)
    like = next((x for x in inputs if x.type and x.type.dtype == dtype), None)
    return like and Value(nodes.Attribute(like.node, "dtype"), (like,))


def _note(kept: list[plans.Plan], written: plans.Plan) -> str:
    def describe(plan: plans.Plan) -> Iterable[str]:
        return () if plan is written else plan.notes or ["products reordered"]

    done = ", ".join(dict.fromkeys(note for plan in kept for note in describe(plan)))
    return f"Rewritten: {done}." if len(kept) == 1 else f"Rewritten where it pays: {done}."
