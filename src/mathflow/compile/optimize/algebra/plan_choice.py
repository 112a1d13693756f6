"""Which plans to keep, and the code that picks one of them when the sizes are known."""

import ast
import keyword
from collections.abc import Container, Sequence

import numpy as np

from mathflow.compile.graph import nodes
from mathflow.compile.optimize import dataflow
from mathflow.compile.optimize.algebra.cost_model import OP, Costs
from mathflow.compile.optimize.algebra.group_sizes import GroupSizes, Samples
from mathflow.compile.optimize.algebra.op_builder import OpBuilder
from mathflow.compile.optimize.algebra.plan_building import Plan, item
from mathflow.compile.optimize.dataflow import Value
from mathflow.shapes.size import Size, Symbol

_MOST_PLANS = 5
# The model is rough, so a plan must be this many times cheaper to count as a win.
_CLEAR_WIN = 1.3
# A plan that is within this factor of another, and a few ops, will do in its place.
_TOLERANCE = 1.1
_SLACK = 4 * OP
# Linters refuse `l` as a name.
_UNUSABLE_NAMES = frozenset([*keyword.kwlist, "l"])


def worth_keeping(
    written: Plan, others: Sequence[Plan], costs: Costs, zeros: Samples, keep_written: bool
) -> list[Plan]:
    """Return a few plans among which one is near the best at every size."""

    def total(plan: Plan) -> Samples:
        return sum(map(costs.of, plan.work), zeros + OP)

    def heavy(plan: Plan) -> Samples:
        return sum(map(costs.of, filter(costs.is_heavy, plan.work)), zeros + _SLACK)

    # Moving a scalar or a bias about is not worth the reader's surprise.
    to_beat = heavy(written) / _CLEAR_WIN
    if not any((heavy(plan) < to_beat).any() for plan in others):
        return [written]
    totals = {plan: total(plan) for plan in (written, *others)}

    def best(plans: Sequence[Plan]) -> Samples:
        lowest: Samples = np.min([totals[plan] for plan in plans], axis=0)
        return lowest

    def matters(plan: Plan, rest: Sequence[Plan]) -> bool:
        return not rest or bool((best(rest) > _TOLERANCE * totals[plan] + _SLACK).any())

    kept = [written]
    while len(kept) < _MOST_PLANS and (useful := [x for x in others if matters(x, kept)]):
        kept.append(min(useful, key=lambda plan: np.log(best([*kept, plan])).sum()))
        for plan in kept[1:-1]:
            if not matters(plan, [other for other in kept if other is not plan]):
                kept.remove(plan)
    return kept if keep_written or matters(written, kept[1:]) else kept[1:]


def chosen(
    plans: Sequence[Plan], sizes: GroupSizes, inputs: Container[Value], ops: OpBuilder
) -> list[Value]:
    """Return the results of whichever plan is cheapest. The first one runs if a size is 0."""
    measure, symbols = sizes.symbolic(_UNUSABLE_NAMES)
    measured = dataflow.sequence(map(sizes.measured, symbols.values()), is_list=True)
    # What every plan needs is computed once, before the choice.
    common = set(plans[0].work).intersection(*(plan.work for plan in plans))
    common.update(dataflow.ordered([measured], inputs.__contains__))
    differing = [
        i for i, x in enumerate(plans[0].results) if any(p.results[i] is not x for p in plans)
    ]

    def is_outside(value: Value) -> bool:
        return value in inputs or (value in common and dataflow.is_work(value))

    costs = Costs(measure)
    totals = [Size.of(sum(costs.of(x) for x in plan.work if x not in common)) for plan in plans]
    functions = [
        _function([plan.results[i] for i in differing], is_outside, "plan") for plan in plans
    ]
    results = list(plans[0].results)
    type_ = results[differing[0]].type if len(differing) == 1 else None
    arguments = [measured, _formulas(totals, [*symbols]), *functions]
    if ops.dtype.generic:
        choice = dataflow.support("cheapest_if_wide", type_, ops.spelled_dtype, *arguments)
    else:
        choice = dataflow.support("cheapest", type_, *arguments)
    for place, index in enumerate(differing):
        results[index] = choice if len(differing) == 1 else item(choice, place, results[index].type)
    return results


def _function(results: list[Value], is_outside: dataflow.Test, name: str) -> Value:
    body = results[0] if len(results) == 1 else dataflow.sequence(results)
    inside = dataflow.ordered([body], is_outside)
    used = [body, *(operand for value in inside for operand in value.operands)]
    reads = tuple(dict.fromkeys(filter(is_outside, used)))
    node = nodes.Python(ast.Lambda(dataflow.parameters([]), nodes.Hole()))
    return Value(node, reads, name=name, body=body)


def _formulas(totals: list[Size], symbols: list[Symbol]) -> Value:
    """Return a function from the sizes to the cost of each plan, less what they all cost."""
    shared = {m: min(total.terms.get(m, 0) for total in totals) for m in totals[0].terms}
    rests = [total - Size({m: c for m, c in shared.items() if c}) for total in totals]
    formulas = ast.parse(f"[{', '.join(map(_spelled, rests))}]", mode="eval").body
    return Value(nodes.Python(ast.Lambda(dataflow.parameters([s.name for s in symbols]), formulas)))


def _spelled(cost: Size) -> str:
    terms = [
        [str(coefficient)] * (coefficient != 1 or not atoms) + [str(Size.of(x)) for x in atoms]
        for atoms, coefficient in cost.ordered()
    ]
    return " + ".join(map(" * ".join, terms)) or "0"
