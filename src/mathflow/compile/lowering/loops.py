"""A loop on a tensor, as `tf.while_loop` over functions of the variables that it carries."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import NamedTuple

from mathflow.check.state.observations import Carried
from mathflow.check.state.values import External, Range
from mathflow.check.syntax import names
from mathflow.compile.graph import build, nodes
from mathflow.compile.graph.nodes import Expr, Region
from mathflow.compile.lowering import (
    closures,
    conditionals,
    expressions,
    jumps,
    liveness,
    placeholders,
    verbatim,
)
from mathflow.compile.lowering.problems import NeedsAutoGraph
from mathflow.compile.lowering.state import Flow, Lowering
from mathflow.ops.values import Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.tensor import Tensor

_Loop = ast.For | ast.While


class _Variable(NamedTuple):
    """One part of the state of a `tf.while_loop`."""

    name: str
    initial: Expr
    # Its value for the next iteration, where that is not just the variable.
    following: Expr | None = None
    growing: Sequence[Sequence[int]] = ()


def lower(lw: Lowering, node: _Loop, flow: Flow) -> Region:
    span, leaving = lw.span(node), list(liveness.jumps(node.body))
    if any(isinstance(jump, ast.Return) for jump in leaving):
        raise NeedsAutoGraph
    state, shared = _state(lw, node, flow)
    stop = lw.new_variable("stopped") if any(isinstance(j, ast.Break) for j in leaving) else None
    state += [_Variable(stop, nodes.Literal(False))] if stop else []
    block = jumps.without_loop_jumps(lw, node.body, {variable.name for variable in state}, stop)

    before: Region = []
    first: Region = []
    options: dict[str, Expr] = {}
    if isinstance(node, ast.For):
        counter = nodes.Name(lw.graph.new_name("index"))
        start, limit, item = _items(lw, node, counter, before)
        first = verbatim.store(lw, ast.copy_location(ast.Pass(), node), node.target, item)
        test: Expr = build.operator(counter, ast.Lt(), limit)
        following = build.operator(counter, ast.Add(), nodes.Literal(1))
        state.insert(0, _Variable(counter.name, start, following))
        # XLA can differentiate a loop only if it knows a bound.
        options["maximum_iterations"] = nodes.Support("trips", (start, limit))
    elif _assigns_in_test(node):
        # Only the body can change the state, so the test runs before the loop and ends the body.
        test = nodes.Name(lw.new_variable("going"))
        again = ast.copy_location(ast.Assign([ast.Name(test.name, ast.Store())], node.test), node)
        before = [nodes.Assign(test.name, expressions.lower(lw, node.test), span=span)]
        block = [*block, jumps.if_set(lw, stop, [], [again], node.body[-1]) if stop else again]
        state.append(_Variable(test.name, test))
    else:
        test = expressions.lower(lw, node.test)
    if stop:
        test = _unless_stopped(lw, node, test, stop)
    state = state or [_Variable(lw.graph.new_name("unused"), nodes.Literal(0))]

    carried = [variable.name for variable in state]
    with lw.in_graph_block(node):
        body = [*first, *lw.block(block, Flow(set(carried)))]
    results = nodes.Sequence(tuple(v.following or nodes.Name(v.name) for v in state))
    body.append(nodes.Return(results, span=span))
    own = {*carried, *shared, *names.bound([node.target] if isinstance(node, ast.For) else [])}
    taken = sorted(closures.read_first(lw, node, block, set(carried)) - own)
    asked: Region = [nodes.Return(test, span=span)]
    functions = [
        closures.define(lw, "loop_test", asked, span, carried, (), shared & set(carried)),
        closures.define(lw, "loop_body", body, span, carried, taken, shared),
    ]

    run = lw.module.library("tf.while_loop")
    if any(variable.growing for variable in state):
        run = nodes.Support("growing_loop", (nodes.Literal([list(v.growing) for v in state]),))
    arguments = [nodes.Name(define.function.name) for define in functions]
    initial = nodes.Sequence(tuple(variable.initial for variable in state))
    types = closures.results(carried, lw.context.all(node, Carried))
    call = build.call_of(nodes.Loop, run, [*arguments, initial], options, results=types)
    live = flow.live | shared
    targets = [name if name in live or "_" in live else "_" for name in carried]
    region: Region = [*functions, build.unpack(targets, call, span)]
    if growing := ", ".join(f"`{variable.name}`" for variable in state if variable.growing):
        region[-1].comments = (f"The lists name the axes on which a size changes, in {growing}.",)
    return [*before, *closures.keeping(lw, shared - set(carried), region)]


def _assigns_in_test(node: _Loop) -> bool:
    return isinstance(node, ast.While) and bool(names.bound([node.test]))


def _unless_stopped(lw: Lowering, node: _Loop, test: Expr, stop: str) -> Expr:
    going = nodes.Op("tf.logical_not", (nodes.Name(stop),))
    if test == nodes.Literal(True):
        return going
    if isinstance(node, ast.While) and not _assigns_in_test(node):
        return conditionals.both(lw, going, test, [node.test], True, node.test)
    return nodes.Op("tf.logical_and", (going, test))


def _state(lw: Lowering, node: _Loop, flow: Flow) -> tuple[list[_Variable], set[str]]:
    """Return the variables that the loop carries, and those that it shares with closures."""
    header = ast.Expr(node.test) if isinstance(node, ast.While) else ast.Expr(node.target)
    lasting, shared = closures.variables(lw, node, [header, *node.body])
    carried = lw.context.all(node, Carried)
    known = {seen.name for seen in carried}
    needed = lasting & (liveness.live_at_head(node, flow.live) | shared & known)
    if isinstance(node, ast.While):
        known |= names.bound([header])
    # A variable that `:=` first assigns in the body only seems to be read before that.
    needed -= closures.named_in(names.in_scope(node.body)) - known - flow.live
    if needed - known or any(not lw.is_bound_before(name, node) for name in shared - needed):
        raise NeedsAutoGraph
    return [_variable(lw, name, carried) for name in sorted(needed)], shared


def _variable(lw: Lowering, name: str, carried: list[Carried]) -> _Variable:
    unset = next((seen.unset for seen in carried if seen.name == name), None)
    if unset is None:
        growing = expressions.growing_axes(carried, name)
        return _Variable(name, closures.as_tensor(lw, name, carried), growing=growing)
    placeholder, open_axes = placeholders.of(lw, unset)
    return _Variable(name, placeholder, growing=open_axes if any(open_axes) else ())


def _range_arguments(lw: Lowering, iterable: ast.expr) -> list[ast.expr] | None:
    """Return the arguments of `range` or `tf.range`, if the iterable is a plain call of one."""
    if not isinstance(iterable, ast.Call) or iterable.keywords:
        return None
    ranges = (External("builtins.range"), External("tf.range"))
    is_range = all(callee in ranges for callee in lw.context.values(iterable.func))
    return iterable.args if is_range and expressions.is_plain(iterable) else None


def _bound(lw: Lowering, node: ast.expr) -> Expr:
    """A range reads its bounds once, but a loop's test would read a variable on every trip."""
    value, seen = expressions.lower(lw, node), lw.context.values(node)
    if any(
        isinstance(v, Unknown) or (isinstance(v, Tensor) and v.form == "variable") for v in seen
    ):
        return nodes.Op("tf.convert_to_tensor", (value,), effect=True)
    return value


def _items(lw: Lowering, node: ast.For, counter: Expr, before: Region) -> tuple[Expr, Expr, Expr]:
    """Return where a loop's counter starts and stops, and its item. Add set-up to `before`."""

    def kept(wanted: str, value: Expr) -> Expr:
        if isinstance(value, nodes.Literal):
            return value
        before.append(nodes.Assign(name := lw.graph.new_name(wanted), value, span=lw.span(node)))
        return nodes.Name(name)

    arguments = _range_arguments(lw, node.iter)
    kinds = {getattr(v, "dtype", None) or dtypes.INT32 for v in lw.context.values(node.iter)}
    if arguments and len(arguments) <= 2 and kinds == {dtypes.INT32}:
        *start, limit = (_bound(lw, argument) for argument in arguments)
        return kept("start", start[0] if start else nodes.Literal(0)), kept("limit", limit), counter
    rows = kept("rows", nodes.Support("rows", (_as_tensor_range(lw, node.iter),)))
    limit = kept("limit", build.method(rows, "size"))
    return nodes.Literal(0), limit, build.method(rows, "read", counter)


def _as_tensor_range(lw: Lowering, iterable: ast.expr) -> Expr:
    if not any(isinstance(value, Range) for value in lw.context.values(iterable)):
        return expressions.lower(lw, iterable)
    if arguments := _range_arguments(lw, iterable):
        return nodes.Support("tensor_range", tuple(expressions.lower(lw, a) for a in arguments))
    items = build.call(nodes.Name("list"), expressions.lower(lw, iterable))
    return build.call(lw.module.library("tf.constant"), items)


def for_autograph(lw: Lowering, node: _Loop, flow: Flow) -> nodes.Statement:
    """Keep a loop as Python, in a form in which AutoGraph sees that it runs on a tensor."""
    if isinstance(node, ast.For):
        given = {node.iter: _as_tensor_range(lw, node.iter)}
    else:
        test = expressions.lower(lw, node.test)
        given = {node.test: nodes.Op("tf.convert_to_tensor", (test,), effect=True)}
    loop = verbatim.statement(lw, node, flow, given)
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
        call = build.call(directive, shape_invariants=nodes.Sequence(tuple(pairs), is_list=True))
        loop.regions[0].insert(0, build.run(call, lw.span(node)))
    return loop
