"""Branches and loops. Those on tensors become `tf.cond` and `tf.while_loop`.

Their blocks become functions of the variables that they assign. The few forms for which that would
not keep Python's meaning stay as they are, and AutoGraph converts them when the model is traced.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Sequence
from typing import NamedTuple

from mathflow.check.state.observations import Carried
from mathflow.check.state.values import External, Range
from mathflow.check.syntax import names
from mathflow.compile.graph import nodes
from mathflow.compile.graph.nodes import Expr, Region
from mathflow.compile.lowering import (
    conversions,
    expressions,
    liveness,
    references,
    returns,
    statements,
)
from mathflow.compile.lowering.liveness import Jump, Tangled
from mathflow.compile.lowering.state import Lowering, python, statement
from mathflow.shapes import dtypes
from mathflow.shapes.origin import Span

_CALLING_AT_ONCE = ("tf.cond", "tf.while_loop", "tf.map_fn", "tf.scan", "tf.nest.map_structure")


def lower(lw: Lowering, node: ast.If | ast.For | ast.While, flow: statements.Flow) -> Region:
    on_tensor = lw.tested(node.test if isinstance(node, ast.If) else node) == "tensor"
    if isinstance(node, ast.While) and not on_tensor:
        lw.tested(node.test)
    try:
        if isinstance(node, ast.If):
            return _branch(lw, node, flow) if on_tensor else [statements.verbatim(lw, node, flow)]
        return _loop(lw, node, flow) if on_tensor else [_python_loop(lw, node, flow)]
    except Tangled:
        lw.graph.needs_autograph = True
        return [_for_autograph(lw, node, flow, on_tensor)]


def _assigned(lw: Lowering, node: ast.stmt, blocks: Sequence[ast.AST]) -> set[str]:
    """Return the variables that blocks assign, having made sure that they can be functions."""
    assigned = names.bound(blocks)
    if any(_needs_its_frame(lw, part) for part in names.in_scope(blocks)):
        raise Tangled
    if assigned & _shared_before(lw, node):
        raise Tangled
    return assigned


def _needs_its_frame(lw: Lowering, node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
        return True
    return isinstance(node, ast.Delete | ast.NamedExpr) or lw.is_idiom(node, "loop_options")


def _called_at_once(lw: Lowering, node: ast.AST) -> list[ast.expr]:
    """Return the arguments of a call such as `tf.cond`, which keeps no function for later."""
    if isinstance(node, ast.Call) and references.spelling(lw, node.func) in _CALLING_AT_ONCE:
        return [*node.args, *(keyword.value for keyword in node.keywords)]
    return []


def _shared_before(lw: Lowering, statement: ast.stmt) -> frozenset[str]:
    """Return the variables that other code sees: outside ones, and those of earlier closures."""
    function = lw.enclosing[-1]
    own, inside = list(names.in_scope(names.body_of(function))), set(ast.walk(statement))
    # In a loop, what stands below the statement has run before it too.
    loops = (n for n in own if isinstance(n, ast.For | ast.While) and n.lineno < statement.lineno)
    end = max([statement.lineno, *(loop.end_lineno or 0 for loop in loops)])
    spent = {argument for node in own for argument in _called_at_once(lw, node)}
    closures = (
        node
        for node in own
        if isinstance(node, ast.FunctionDef | ast.Lambda) and node.lineno <= end
        if node not in inside and node not in spent
    )
    declared = names.declared(function)
    return declared.globals.union(declared.nonlocals, *map(names.free, closures))


def _define(
    lw: Lowering,
    wanted: str,
    parameters: str,
    body: Region,
    span: Span,
    defaults: Sequence[str] = (),
) -> nodes.Define:
    template = python(f"lambda {parameters}: None").syntax
    assert isinstance(template, ast.Lambda)
    name, values = lw.graph.new_name(wanted), tuple(map(nodes.Name, defaults))
    function = nodes.Function(name, template.args, body, span, values, optimize=lw.optimize)
    return nodes.Define(function, span=span)


def _as_tensor(lw: Lowering, name: str, carried: list[Carried]) -> Expr:
    variable = nodes.Name(name)
    wanted = {seen.dtype for seen in carried if seen.name == name and seen.dtype}
    return conversions.converted(lw, variable, wanted.pop()) if len(wanted) == 1 else variable


def _branch(lw: Lowering, node: ast.If, flow: statements.Flow) -> Region:
    span, arms = lw.span(node), (node.body, node.orelse)
    assigned = _assigned(lw, node, [node.test, *node.body, *node.orelse])
    leaving = list(liveness.jumps([node]))
    returning = bool(leaving) and all(isinstance(jump, ast.Return) for jump in leaving)
    if leaving and not (returning and (flow.last or not liveness.falls_through([node]))):
        raise Tangled
    outputs = [] if returning else sorted(assigned & flow.live)
    test, carried = expressions.lower(lw, node.test), lw.context.all(node.test, Carried)
    region: list[nodes.Define] = []
    for arm, title in zip(arms, ("if_true", "if_false"), strict=True):
        body = statements.block(lw, arm, statements.Flow(set(outputs), last=returning))
        if results := tuple(_as_tensor(lw, name, carried) for name in outputs):
            result = results[0] if len(results) == 1 else nodes.Sequence(results)
            body.append(nodes.Return(result, span=span))
        # A variable that the arm both reads and assigns comes in as a default.
        inside = [seen for part in names.in_scope(arm) for seen in lw.context.all(part, Carried)]
        assigns = names.bound(arm) - {seen.name for seen in inside if seen.unset is not None}
        taken = sorted(liveness.live_before(arm, set(outputs), set()) & assigns)
        parameters = ", ".join(f"{name}=_{index}" for index, name in enumerate(taken))
        region.append(_define(lw, title, parameters, body, span, taken))
    call = expressions.cond(lw, test, *(nodes.Name(define.function.name) for define in region))
    if returning:
        return [*region, nodes.Return(call, span=span)]
    return [*region, statement(f"{', '.join(outputs)} = _0" if outputs else "_0", span, call)]


def _python_loop(lw: Lowering, node: ast.For | ast.While, flow: statements.Flow) -> nodes.Statement:
    if lw.has_tensor_flow and returns.jumps_on_tensor(lw, node.body, ast.Continue):
        rearranged = copy.copy(node)
        rearranged.body = liveness.without_jumps(
            node.body, lambda jump: [] if isinstance(jump, ast.Continue) else [jump]
        ) or [ast.Pass()]
        return statements.verbatim(lw, rearranged, flow)
    return statements.verbatim(lw, node, flow)


class _Variable(NamedTuple):
    """One part of the state of a `tf.while_loop`."""

    name: str
    initial: Expr
    # Its value for the next iteration, where that is not just the variable.
    following: Expr | None = None
    growing: Sequence[Sequence[int]] = ()


def _state(lw: Lowering, node: ast.For | ast.While, flow: statements.Flow) -> list[_Variable]:
    header = node.test if isinstance(node, ast.While) else node.target
    assigned = _assigned(lw, node, [header, *node.body])
    carried, live = lw.context.all(node, Carried), liveness.live_at_head(node, flow.live)
    return [_variable(lw, name, carried) for name in sorted(assigned & live)]


def _variable(lw: Lowering, name: str, carried: list[Carried]) -> _Variable:
    seen = next((seen for seen in carried if seen.name == name), None)
    if seen is None:
        raise Tangled
    if seen.unset is None:
        growing = expressions.growing_axes(carried, name)
        return _Variable(name, _as_tensor(lw, name, carried), growing=growing)
    placeholder, open_axes = conversions.placeholder(lw, seen.unset)
    return _Variable(name, placeholder, growing=open_axes if any(open_axes) else ())


def _loop(lw: Lowering, node: ast.For | ast.While, flow: statements.Flow) -> Region:
    span, state, leaving = lw.span(node), _state(lw, node, flow), list(liveness.jumps(node.body))
    if any(isinstance(jump, ast.Return) for jump in leaving):
        raise Tangled
    stop = lw.graph.new_name("stopped") if any(isinstance(j, ast.Break) for j in leaving) else None

    def instead(jump: Jump) -> list[ast.stmt]:
        flag = ast.Assign([ast.Name(str(stop), ast.Store())], ast.Constant(True))
        return [ast.copy_location(flag, jump)] if isinstance(jump, ast.Break) else []

    state += [_Variable(stop, nodes.Literal(False))] if stop else []
    straight = liveness.without_jumps(node.body, instead)
    body = statements.block(lw, straight, statements.Flow({variable.name for variable in state}))
    before: Region = []
    bound: list[Expr] = []
    if isinstance(node, ast.While):
        test, harmless = expressions.lower(lw, node.test), expressions.is_harmless(lw, node.test)
    else:
        counter = nodes.Name(lw.graph.new_name("index"))
        first, limit, item = _items(lw, node, counter, before)
        body[:0] = statements.store(lw, ast.copy_location(ast.Pass(), node), node.target, item)
        test, harmless = python("_0 < _1", counter, limit), True
        state.insert(0, _Variable(counter.name, first, python("_0 + 1", counter)))
        # XLA can differentiate a loop only if it knows a bound.
        bound = [nodes.Support("trips", (first, limit))]
    if stop:
        going = nodes.Op("tf.logical_not", (nodes.Name(stop),))
        always = test == nodes.Literal(True)
        test = going if always else expressions.both(lw, going, test, True, harmless)
    state = state or [_Variable(lw.graph.new_name("unused"), nodes.Literal(0))]
    return [*before, *_while_loop(lw, state, test, body, bound, flow.live, span)]


def _while_loop(
    lw: Lowering,
    state: list[_Variable],
    test: Expr,
    body: Region,
    bound: list[Expr],
    live: set[str],
    span: Span,
) -> Region:
    following = nodes.Sequence(tuple(v.following or nodes.Name(v.name) for v in state))
    parameters = ", ".join(variable.name for variable in state)
    defined = [
        _define(lw, "loop_test", parameters, [nodes.Return(test, span=span)], span),
        _define(lw, "loop_body", parameters, [*body, nodes.Return(following, span=span)], span),
    ]
    run = lw.module.library("tf.while_loop")
    if any(variable.growing for variable in state):
        run = nodes.Support("growing_loop", (nodes.Literal([list(v.growing) for v in state]),))
    functions = [nodes.Name(define.function.name) for define in defined]
    initial = nodes.Sequence(tuple(variable.initial for variable in state))
    targets = ", ".join(v.name if v.name in live or "_" in live else "_" for v in state)
    call = f"{targets}, = _0(_1, _2, _3{', maximum_iterations=_4' if bound else ''})"
    return [*defined, statement(call, span, run, *functions, initial, *bound)]


def _range_arguments(lw: Lowering, iterable: ast.expr) -> list[ast.expr] | None:
    """Return the arguments of `range` or `tf.range`, if the iterable is a plain call of one."""
    if not isinstance(iterable, ast.Call) or iterable.keywords:
        return None
    ranges = (External("builtins.range"), External("tf.range"))
    is_range = all(callee in ranges for callee in lw.context.values(iterable.func))
    return iterable.args if is_range and expressions.is_plain(iterable) else None


def _items(lw: Lowering, node: ast.For, counter: Expr, before: Region) -> tuple[Expr, Expr, Expr]:
    """Return where a loop's counter starts and stops, and its item. Add set-up to `before`."""

    def kept(wanted: str, value: Expr) -> Expr:
        if isinstance(value, nodes.Literal):
            return value
        before.append(nodes.Assign(name := lw.graph.new_name(wanted), value, span=lw.span(node)))
        return nodes.Name(name)

    arguments = _range_arguments(lw, node.iter)
    kinds = {
        getattr(value, "dtype", None) or dtypes.INT32 for value in lw.context.values(node.iter)
    }
    if arguments and len(arguments) <= 2 and kinds == {dtypes.INT32}:
        *start, limit = (expressions.lower(lw, argument) for argument in arguments)
        return kept("start", start[0] if start else nodes.Literal(0)), kept("limit", limit), counter
    rows = kept("rows", nodes.Support("rows", (_as_tensor_range(lw, node.iter),)))
    limit = kept("limit", python("_0.size()", rows))
    return nodes.Literal(0), limit, python("_0.read(_1)", rows, counter)


def _as_tensor_range(lw: Lowering, iterable: ast.expr) -> Expr:
    if not any(isinstance(value, Range) for value in lw.context.values(iterable)):
        return expressions.lower(lw, iterable)
    if arguments := _range_arguments(lw, iterable):
        return nodes.Support("tensor_range", tuple(expressions.lower(lw, a) for a in arguments))
    constant = lw.module.library("tf.constant")
    return python("_0(list(_1))", constant, expressions.lower(lw, iterable))


def _for_autograph(
    lw: Lowering, node: ast.If | ast.For | ast.While, flow: statements.Flow, on_tensor: bool
) -> nodes.Statement:
    """Keep a statement as Python, in a form in which AutoGraph sees that it runs on a tensor."""
    if isinstance(node, ast.If) or not on_tensor:
        return statements.verbatim(lw, node, flow)
    if isinstance(node, ast.For):
        given = {node.iter: _as_tensor_range(lw, node.iter)}
    else:
        test = expressions.lower(lw, node.test)
        given = {node.test: nodes.Op("tf.convert_to_tensor", (test,), effect=True)}
    loop = statements.verbatim(lw, node, flow, given)
    carried = lw.context.all(node, Carried)
    growing = {seen.name: expressions.growing_axes(carried, seen.name) for seen in carried}
    pairs = [
        nodes.Sequence(
            (nodes.Name(name), nodes.Support("invariant", (nodes.Name(name), nodes.Literal(axes))))
        )
        for name, axes in growing.items()
        if axes and name in liveness.live_at_head(node, flow.live)
    ]
    if pairs and not any(lw.is_idiom(part, "loop_options") for part in names.in_scope(node.body)):
        directive = lw.module.library("tf.autograph.experimental.set_loop_options")
        options = nodes.Sequence(tuple(pairs), is_list=True)
        loop.regions[0].insert(
            0, statement("_0(shape_invariants=_1)", lw.span(node), directive, options)
        )
    return loop
