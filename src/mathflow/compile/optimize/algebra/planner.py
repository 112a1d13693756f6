"""Rewrites one group: normal form, search, plans, and the choice among them."""

from collections.abc import Iterable

from mathflow.compile.graph import nodes
from mathflow.compile.optimize import dataflow
from mathflow.compile.optimize.algebra import plan_choice
from mathflow.compile.optimize.algebra.cost_model import Costs
from mathflow.compile.optimize.algebra.formula import is_varying
from mathflow.compile.optimize.algebra.group import Group
from mathflow.compile.optimize.algebra.group_sizes import GroupSizes
from mathflow.compile.optimize.algebra.normalising import Normaliser
from mathflow.compile.optimize.algebra.op_builder import OpBuilder
from mathflow.compile.optimize.algebra.plan_building import Plan, carry_out
from mathflow.compile.optimize.algebra.search import Search
from mathflow.compile.optimize.dataflow import Value
from mathflow.compile.optimize.sharing import Table
from mathflow.shapes.dtypes import DType


def replan(group: Group) -> bool:
    """Give the roots a cheaper way to be computed, and tell whether there was one."""
    assert group.roots[0].type is not None
    dtype, inputs = group.roots[0].type.dtype, group.inputs
    if (spelled_dtype := _spelled(dtype, inputs)) is None:
        return False
    # Plans are made of copies of the roots, since the roots themselves will become the results.
    copies = {root: dataflow.copy(root) for root in group.roots}
    formulas = {copies.get(value, value): formula for value, formula in group.formulas.items()}
    table = Table(formulas)
    sizes = GroupSizes(formulas, inputs, table)
    ops = OpBuilder(dtype, spelled_dtype, table)
    normaliser = Normaliser(formulas, ops, sizes)
    roots = {copy: normaliser.read(copy) for copy in copies.values()}
    if any(0 in value.shape for value in formulas):
        return False
    # A divisor may be 0 where an axis is empty, so the choice must be able to measure every axis.
    if normaliser.divides and any(map(is_varying, sizes.variables())):
        return False
    search = Search([factor.form for factor in roots.values()], normaliser)

    prices = Costs(sizes.sampled)
    users = dataflow.users_of(formulas)
    shared = {normaliser.read(value).form for value in formulas if len(users[value]) > 1}
    recipes = search.recipes(prices, sizes.zeros, shared)
    found = (carry_out(recipe, roots, inputs, ops) for recipe in recipes)
    others = list({plan.results: plan for plan in found}.values())
    written = Plan.of(list(roots), inputs)
    guarded = dtype.generic or (normaliser.divides and bool(sizes.variables()))
    kept = plan_choice.worth_keeping(written, others, prices, sizes.zeros, guarded)
    if kept == [written]:
        return False
    results = kept[0].results if len(kept) == 1 else plan_choice.chosen(kept, sizes, inputs, ops)
    note = _note(kept, written)
    for root, result in zip(group.roots, results, strict=True):
        if result is not copies[root]:
            root.notes = ()
            root.become(result, note)
    return True


def _spelled(dtype: DType, inputs: Iterable[Value]) -> Value | None:
    """Return code for a dtype. One that is not known yet is read from an input."""
    if not dtype.generic:
        return dataflow.literal(dtype)
    like = next((x for x in inputs if x.type and x.type.dtype == dtype), None)
    return like and Value(nodes.Attribute(like.node, "dtype"), (like,))


def _note(kept: list[Plan], written: Plan) -> str:
    def describe(plan: Plan) -> Iterable[str]:
        return () if plan is written else plan.notes or ["products reordered"]

    done = ", ".join(dict.fromkeys(note for plan in kept for note in describe(plan)))
    return f"Rewritten: {done}." if len(kept) == 1 else f"Rewritten where it pays: {done}."
