"""Following a call into a function's body."""

from __future__ import annotations

import ast
from contextlib import suppress

from mathflow import limits
from mathflow.check.contracts import hints, signatures
from mathflow.check.evaluator import Evaluator, Mode
from mathflow.check.semantics import branches, containers
from mathflow.check.state import certainty
from mathflow.check.state.frames import Arguments, Frame
from mathflow.check.state.observations import Context, Followed, Ran, RunningScope, Seen, context_of
from mathflow.check.state.patterns import Bindings
from mathflow.check.state.scopes import Class
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Function, Instance, Invocation, Module, Value
from mathflow.check.syntax import names
from mathflow.ops.values import Problem, Unknown

# Plain code is followed only this far into other plain functions.
_PLAIN_DEPTH = 6
# The variable in which a generator collects its items. None of the user's can have this name.
YIELDED = "the items yielded"


def bind(ev: Evaluator, function: Function, call: Invocation) -> Arguments:
    """Match arguments to parameters as Python does."""
    spec, bound = function.node.args, Arguments()
    positional = [parameter.arg for parameter in (*spec.posonlyargs, *spec.args)]
    keywords = [parameter.arg for parameter in (*spec.args, *spec.kwonlyargs)]

    def refuse(reason: str) -> Problem:
        return Problem(f"cannot call `{function.name}`: {reason}")

    if len(call.args) > len(positional) and not spec.vararg:
        raise refuse(f"it takes {len(positional)} positional arguments, not {len(call.args)}")
    given: list[tuple[str, int | str, Value]] = [
        (name, index, value)
        for name, (index, value) in zip(positional, enumerate(call.args), strict=False)
    ]
    extra = {name: value for name, value in call.kwargs.items() if name not in keywords}
    if extra and not spec.kwarg:
        raise refuse(f"it has no parameter `{next(iter(extra))}`")
    for name, key, value in given + [(k, k, v) for k, v in call.kwargs.items() if k not in extra]:
        if name in bound:
            raise refuse(f"`{name}` is given twice")
        bound[name] = value
        if key in call.syntax:
            bound.syntax[name] = call.syntax[key]
    for name in (*positional, *keywords):
        if name not in bound and name not in function.defaults and not call.unspread:
            raise refuse(f"`{name}` is missing")
        bound.setdefault(name, Unknown() if call.unspread else function.defaults.get(name))
    if spec.vararg:
        bound[spec.vararg.arg] = Unknown() if call.unspread else call.args[len(positional) :]
    if spec.kwarg:
        bound[spec.kwarg.arg] = containers.new_dict(ev, Unknown() if call.unspread else {**extra})
    return bound


def _can_run_ahead(ev: Evaluator, generator: Function) -> bool:
    """Tell whether a generator surely ends, and runs as its own code."""
    endless = any(isinstance(node, ast.While) for node in ast.walk(generator.node))
    return not endless and not is_inner(ev, generator) and generator.role == "helper"


def cannot_follow(ev: Evaluator, function: Function) -> str | None:
    """Return why the evaluator cannot go into a function now, if it cannot."""
    name = f"`{function.name}`"
    if isinstance(function.node, ast.AsyncFunctionDef) or (
        names.declared(function.node).is_generator and not _can_run_ahead(ev, function)
    ):
        return f"{name} is a generator, which the checker does not follow"
    if ev.exhausted:
        return f"the checker is past its limit of {ev.budget:,} steps"
    if len(ev.frames) > limits.CALL_DEPTH:
        return f"calls nest past the limit of {limits.CALL_DEPTH}"
    plain = [f for f in ev.frames if f.function and not f.function.owner]
    if not ev.traced and not function.owner and len(plain) > _PLAIN_DEPTH:
        return f"{name} is too far from here"
    active = [
        f.entry for f in ev.frames if f.entry and f.function and f.function.node is function.node
    ]
    if active and len(ev.solver.position.path) > len(active[0].position.path) + 1:
        return f"{name} calls itself, and how often is not known"
    return None


def is_inner(ev: Evaluator, function: Function) -> bool:
    """Tell whether a function is defined in generated code, and so is generated with it."""
    context = context_of(function.scope)
    return function.scope.store is ev.store and context is not None and not context.native


def follow(
    ev: Evaluator,
    function: Function,
    call: Invocation,
    arguments: Arguments,
    bindings: Bindings,
    bound: bool,
    inline: bool = True,
) -> Value:
    """Run a function's body on these arguments. With `inline`, generated code may copy it."""
    context = context_of(function.scope)
    if context is None or not is_inner(ev, function):
        site = copyable_at(ev, function, call, bound)
        context = ev.frame.context.child(call.node, function, site is None or function.wrapped)
        context.arguments.append(dict(arguments))
        if inline and site and not context.native:
            ev.observe(site, Followed(context, _receiver(function, site) if bound else None))
    if ev.mode in (Mode.PLAIN, Mode.PROOF) and certainty.may_be_run(ev.solver.position.path):
        ev.followed.add(function.node)
    frame = open_frame(ev, function, context, arguments)
    frame.site, frame.bindings = ev.frame.source.span(call.node), bindings
    frame.is_callback = call.indirect
    return run(ev, frame)


def copyable_at(ev: Evaluator, function: Function, call: Invocation, bound: bool) -> ast.AST | None:
    """Return the syntax at which a generated copy may stand in for a function, if any.

    That takes more than a type: it must be certain that this very function is the one that runs.
    """
    if not ev.proving:
        return call.node
    indirect = call.indirect and not _is_plain_property(function, call)
    site = call.callbacks.get(function) if indirect else call.node
    if site is None or (indirect and bound):
        return None
    if bound:
        receiver = _receiver(function, site)
        is_self = receiver is not None and ev.last_value(receiver) is call.args[0]
        return site if is_self and _has_member(call.args[0], function) else None
    match site.func if isinstance(site, ast.Call) and not call.indirect else site:
        case ast.Name(name):
            scope = ev.frame.scope.owner(name)
            return site if scope and scope.store is not ev.store else None
        case ast.Attribute(value):
            owner = ev.last_value(value)
            return site if isinstance(owner, Module) or _has_member(owner, function) else None
    return None


def _is_plain_property(function: Function, call: Invocation) -> bool:
    """Tell whether reading a property is just a call, with no `__getattr__` to fall back on."""
    owner = call.args[0] if call.args else None
    is_read = function.binding == "property" and function.role == "helper"
    return is_read and isinstance(owner, Instance) and owner.cls.member("__getattr__") is UNBOUND


def _receiver(function: Function, site: ast.AST) -> ast.expr | None:
    callee = site.func if isinstance(site, ast.Call) else None
    if function.binding == "property":
        callee = site if isinstance(site, ast.Attribute) and type(site.ctx) is ast.Load else None
    if isinstance(callee, ast.Attribute) and callee.attr == function.name:
        return callee.value
    return callee if function.name == "__call__" else None


def _has_member(owner: Value, function: Function) -> bool:
    cls = owner.cls if isinstance(owner, Instance) and owner.exact else owner
    return isinstance(cls, Class) and cls.member(function.name) is function


def open_frame(
    ev: Evaluator, function: Function, context: Context, arguments: dict[str, Value]
) -> Frame:
    scope = RunningScope(function.scope, ev.store, names.declared(function.node), context)
    for name, value in arguments.items():
        ev.store.write(scope.cell(name), value)
    return Frame(function.source, scope, context, function)


def run(ev: Evaluator, frame: Frame) -> Value:
    with ev.entering(frame):
        return run_body(ev, frame)


def run_body(ev: Evaluator, frame: Frame) -> Value:
    """Run the function of the current frame, and return what stands for all of its results."""
    assert frame.function is not None
    node = frame.function.node
    frame.entry = branches.fork(ev)
    with suppress(Problem):
        frame.result = hints.of_function(ev, frame.function).get("return", frame.result)
    if isinstance(node, ast.Lambda):
        return ev.eval(node.body)
    arguments = {each.arg: frame.scope.get(each.arg) for each in names.parameters(node.args)}
    start = ev.checkpoint()
    if ev.run(node.body):
        give_back(ev, None, None, node)
    result = branches.merge(ev, frame.entry, frame.returns, node)
    has_failed, is_general = ev.failed_since(start), len(ev.frames) == 1
    path, taken = frame.entry.position.path, ev.solver.position.path
    stops = result is branches.NO_EXIT or (
        taken is not path and certainty.is_stopped(taken[len(path) :])
    )
    if stops and not has_failed and ev.in_plain_code:
        path = (*path, certainty.stopped_flag())
    ev.solver.position = ev.solver.position._replace(path=path)
    result = Unknown() if result is branches.NO_EXIT else result
    required = tuple(r for r in ev.solver.requirements if not r.when) if is_general else ()
    # Unlike other observations, this is kept for a function of another file too.
    ev.log.append(
        (
            frame.context,
            node,
            Ran(frame.function, arguments, result, has_failed, is_general, required),
        )
    )
    return result


def give_back(ev: Evaluator, value: Value, syntax: ast.expr | None, node: ast.AST) -> None:
    """Leave the current function with a value."""
    frame = ev.frame
    if frame.entry is None:
        return
    if frame.scope.get(YIELDED) is UNBOUND:
        value = signatures.result(ev, frame, value, syntax, node)
    ev.observe(node, Seen(value))
    frame.returns.append(branches.leave(ev, frame.entry, value, syntax))
