"""mathflow's own functions."""

from __future__ import annotations

import ast
from dataclasses import dataclass, replace

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.state import patterns
from mathflow.check.state.values import External, Function, Invocation, Value
from mathflow.check.stubs.registry import implements


@implements("mathflow.Dim")
def _dim(ev: Evaluator, call: Invocation, name: Value) -> Value:
    return patterns.dim(name) if isinstance(name, str) and name.isidentifier() else NotImplemented


@implements("mathflow.dims")
def _dims(ev: Evaluator, call: Invocation, names: Value) -> Value:
    if not isinstance(names, str):
        return NotImplemented
    return tuple(map(patterns.dim, names.replace(",", " ").split()))


@dataclass(frozen=True)
class ModelOptions(LibraryObject):
    jit: bool
    optimize: bool

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        if len(call.args) != 1 or not isinstance(function := call.args[0], Function):
            return NotImplemented
        if isinstance(function.node, ast.Lambda):
            return NotImplemented
        if isinstance(call.node, ast.Call) and call.node.args and not call.indirect:
            # `fast = mf.model(f)` leaves `f` itself a plain function.
            function = replace(function)
            ev.session.defined(function, ev, promoted=True)
        function.role, function.jit, function.optimize = "model", self.jit, self.optimize
        return function


@implements("mathflow.model")
def _model(
    ev: Evaluator,
    call: Invocation,
    function: Value = None,
    *,
    jit: Value = False,
    optimize: Value = True,
) -> Value:
    options = ModelOptions(jit is not False, optimize is not False)
    return options if function is None else options.call(ev, replace(call, args=(function,)))


@implements("mathflow.extern")
def _extern(ev: Evaluator, call: Invocation, function: Value) -> Value:
    return replace(function, role="extern") if isinstance(function, Function) else NotImplemented


def is_model(decorator: Value) -> bool:
    return decorator == External("mathflow.model") or isinstance(decorator, ModelOptions)
