"""Call expressions: gathering the arguments, and sending each kind of callee where it belongs."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from mathflow import ops
from mathflow.check import stubs
from mathflow.check.semantics import branches, containers, functions, objects, tensors
from mathflow.check.state.values import (
    Bound,
    Class,
    Dict,
    Either,
    External,
    Function,
    Instance,
    Invocation,
    LibraryObject,
    List,
    ShapeOf,
    Subscripted,
    Value,
)
from mathflow.check.syntax.source import excerpt
from mathflow.ops import catalogue, registry
from mathflow.ops.values import Problem, Unknown
from mathflow.shapes.dtypes import DType
from mathflow.shapes.tensor import Batch, Tensor

if TYPE_CHECKING:
    from mathflow.check.evaluator import Evaluator

# Libraries that neither change their arguments nor branch on tensors.
_TAME = ("tf.", "numpy.", "math.", "builtins.", "itertools.", "time.", "os.", "logging.", "typing.")


def evaluate(ev: Evaluator, node: ast.Call) -> Value:
    callee = ev.eval(node.func)
    args: list[Value] = []
    kwargs: dict[str, Value] = {}
    syntax: dict[int | str, ast.expr] = {}
    unspread: list[Value] = []
    for argument in node.args:
        if isinstance(callee, External) and callee.name == "typing.cast" and not args:
            args.append(ev.annotation(argument, ev.frame.scope))
        elif not isinstance(argument, ast.Starred):
            syntax[len(args)] = argument
            args.append(ev.eval(argument))
        else:
            held = containers.spread(ev, value := ev.eval(argument.value), argument.value)
            if isinstance(held, tuple) and not any(isinstance(item, Batch) for item in held):
                args += held
            else:
                unspread.append(value)
    for keyword in node.keywords:
        value = ev.eval(keyword.value)
        entries = containers.contents(value) if isinstance(value, Dict) else None
        if keyword.arg:
            kwargs[keyword.arg], syntax[keyword.arg] = value, keyword.value
        elif isinstance(entries, dict):
            kwargs |= {str(key): item for key, item in entries.items()}
        else:
            unspread.append(value)
    return dispatch(ev, callee, Invocation(node, tuple(args), kwargs, syntax, tuple(unspread)))


def dispatch(ev: Evaluator, callee: Value, call: Invocation) -> Value:
    result: Value = NotImplemented
    match callee:
        case Either():
            return branches.each_option(ev, callee, lambda one: dispatch(ev, one, call), call.node)
        case Subscripted(base, _):
            return dispatch(ev, base, call)
        case External(name):
            result = _call_external(ev, name, call)
        case LibraryObject():
            result = callee.call(ev, call)
        case Function():
            result = functions.call(ev, callee, call)
        case Bound(function, receiver):
            result = functions.call(ev, function, call.with_first(receiver), bound=True)
        case DType():
            result = _call_external(ev, "numpy.array", call.passing(*call.args, dtype=callee))
        case Class():
            result = objects.construct(ev, callee, call)
        case Instance():
            result = objects.call(ev, callee, call)
    return opaque(ev, callee, call) if result is NotImplemented else result


def _call_external(ev: Evaluator, name: str, call: Invocation) -> Value:
    if stub := stubs.find(name):
        result = stub.call(ev, call)
        if result is not NotImplemented:
            return result
    if call.unspread or not name.startswith("tf."):
        return NotImplemented
    if rule := ops.find(name):
        return tensors.apply(ev, rule, call)
    if signature := catalogue.signature(catalogue.canonical(name)):
        try:
            registry.bind(name, signature, call.args, call.kwargs)
        except Problem as problem:
            return ev.refuse(call.node, problem)
    return NotImplemented


def opaque(ev: Evaluator, callee: Value, call: Invocation, reason: str | None = None) -> Value:
    """Account for a call that the evaluator cannot see into."""
    name = callee.name if isinstance(callee, External) else ""
    given = [leaf for value in (*call.values, *call.unspread) for leaf in containers.leaves(value)]
    callbacks = [v for v in (callee, *given) if isinstance(v, Function | Bound)]
    for callback in callbacks:
        functions.escape(callback)
    with_tensors = any(isinstance(v, Tensor | Unknown | Instance) for v in given)
    for value in given:
        show(ev, value)
    if not name.startswith(_TAME) or callbacks:
        ev.needs_autograph = True
        if with_tensors or callbacks:
            ev.pin_everything()
        for value in call.values:
            if isinstance(value, List | Dict) and not name.startswith(_TAME):
                ev.store.write(value.cell, Unknown())
    for value in call.values:
        ev.literal_uses.record(value, "python")
    if isinstance(callee, Unknown) and callee.loss is None:
        return callee
    written = (
        excerpt(call.node.func) if isinstance(call.node, ast.Call) and not call.indirect else name
    )
    reason = reason or (f"`{written}` has no rule" if written else "a function here has no rule")
    tensor_like = name.startswith("tf.") or any(isinstance(value, Tensor) for value in given)
    return (ev.lose if tensor_like else ev.unknown)(call.node, reason)


def show(ev: Evaluator, value: Value) -> None:
    """Note that Python will look at a value, and so must see its sizes as numbers."""
    for leaf in containers.leaves(value):
        ev.pin(*(leaf.axes if isinstance(leaf, ShapeOf) else [leaf]))
