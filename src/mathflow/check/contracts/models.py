"""Calls of models and of externs, which are held to their signatures."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from mathflow import limits
from mathflow.check.contracts import (
    hints,
    lemmas,
    making,
    matching,
    repeats,
    requirements,
    signatures,
)
from mathflow.check.evaluator import Evaluator
from mathflow.check.expansion import Expansion, RanModel
from mathflow.check.semantics import branches, containers, functions
from mathflow.check.state.findings import Finding
from mathflow.check.state.frames import Arguments
from mathflow.check.state.observations import Followed
from mathflow.check.state.patterns import Anything, Bindings, Path, Step, format_path
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import (
    Either,
    Function,
    Instance,
    Invocation,
    Truth,
    Value,
)
from mathflow.ops.checks import provenance
from mathflow.ops.values import Problem, Unknown
from mathflow.shapes.conditions import Compare, Flag
from mathflow.shapes.origin import Note, Origin
from mathflow.shapes.size import Size, Symbol
from mathflow.shapes.solver import Requirement
from mathflow.shapes.tensor import Tensor, split_at


def call(
    ev: Evaluator, function: Function, call: Invocation, given: Arguments, bound: bool
) -> Value:
    start = ev.checkpoint()
    span = ev.frame.source.span(call.node)
    ev.solver.origin = Origin(f"the call of `{function.name}`", span, of_signature=True)
    # A method's types depend on its instance, so its signature alone cannot answer a call.
    callee = ev.session.expand(function) if function.role == "model" and not bound else None
    values: dict[Symbol, Size] = {}
    try:
        bindings, proved = signatures.arguments(ev, function, given, verify=False)
        if callee and not callee.failed:
            values = meet_requirements(ev, callee, given, bindings)
    except matching.Mismatch as mismatch:
        ev.forget_demands(start)
        return ev.refuse(mismatch.syntax or call.node, mismatch.problem, of_a_call=True)
    # What is not proved here is left to the model's own entry, and XLA needs that entry too.
    inline = proved and ev.settled_since(start) and not function.jit and not function.wrapped
    if callee:
        ev.callees.append(callee)
    if callee and callee.closed and not callee.failed and _python_stays_python(callee, given):
        if inline and (site := functions.copyable_at(ev, function, call, bound)):
            ev.observe(site, Followed(callee.context))
        ev.observe(call.node, RanModel(callee, values, bindings.batch))
        return _instantiate(ev, callee, bindings, values)
    readable = bound or (callee is not None and not callee.failed)
    if function.role == "extern" or not readable or functions.cannot_follow(ev, function):
        return _declared_result(
            ev, function, call, bindings, quiet=callee is not None and callee.failed
        )
    follow = partial(_follow, ev, function, call, given, bindings, bound, inline)
    declared = partial(_declared_tensors, ev, function, call, bindings)
    result = repeats.call(ev, function, call, given, follow, declared)
    if bound and ev.proving and not ev.failed_since(start):
        # An instance's sizes may ask of an argument what the method's own check could not foresee.
        passed = [value for value in call.values if isinstance(value, Tensor)]
        if tie := requirements.tied_by_signatures(ev, start, passed):
            ev.refuse(call.node, tie)
    return result


def _follow(
    ev: Evaluator,
    function: Function,
    call: Invocation,
    given: Arguments,
    bindings: Bindings,
    bound: bool,
    inline: bool,
) -> Value:
    if bound and (proved := lemmas.result(ev, function, given, bindings)) is not NotImplemented:
        return proved
    found = len(ev.findings)
    result = functions.follow(ev, function, call, given, bindings, bound, inline)
    # Its warnings and notes belong to its own check.
    errors = [f for f in ev.findings[found:] if f.diagnostic.severity == "error"]
    ev.findings[found:] = _not_its_own(ev, function, errors) if bound else errors
    if errors:
        return result
    if isinstance(result, Unknown):
        return ev.unknown(call.node, f"the result of `{function.name}` is not known")
    return result


def _not_its_own(ev: Evaluator, method: Function, errors: list[Finding]) -> list[Finding]:
    """Leave out the mistakes of a method in another file that it makes for every instance."""
    # A live method has no check of its own before it runs, so its callers must tell of them.
    is_live = method.scope.module.store is None
    if not errors or is_live or method.source is ev.frames[0].source:
        return errors
    # Nor does its own check see what an importer has changed of its module.
    if any(cell.store is method.scope.module.store for cell in ev.store.changes(0)):
        return errors
    if (own := ev.session.expand(method)) is None or not own.failed:
        return errors
    ev.callees.append(own)
    told = {f.cause for f in own.findings if f.diagnostic.severity == "error"}
    return [error for error in errors if error.cause not in told]


def _python_stays_python(callee: Expansion, given: Arguments) -> bool:
    """Tell whether no tensor is passed where the callee's expansion counts on a Python value."""
    plain = (
        name for name, value in callee.parameters.items() if not containers.holds_tensors(value)
    )
    leaves = (leaf for name in plain for leaf in containers.leaves(given[name]))
    return not any(isinstance(leaf, Tensor | Unknown) for leaf in leaves)


def _declared_tensors(
    ev: Evaluator, function: Function, call: Invocation, bindings: Bindings
) -> Value:
    """Return the result that a function's annotation describes, or None if it has no tensors."""
    with suppress(Problem):
        pattern = hints.of_function(ev, function).get("return", Anything())
        if hints.has_tensors(ev, pattern):
            span = ev.frame.source.span(call.node)
            factory = making.ValueFactory(ev, bindings, f"the result of `{function.name}`", span)
            return factory.make(pattern, (Step("name", "result"),))
    return None


def _declared_result(
    ev: Evaluator, function: Function, call: Invocation, bindings: Bindings, quiet: bool
) -> Value:
    if (declared := _declared_tensors(ev, function, call, bindings)) is not None:
        return declared
    if ev.session.too_deep:
        return ev.lose(call.node, f"models nest past the limit of {limits.MODEL_DEPTH}")
    return Unknown() if quiet else ev.lose(call.node, f"`{function.name}` has no result annotation")


def _instantiate(
    ev: Evaluator, callee: Expansion, bindings: Bindings, values: dict[Symbol, Size]
) -> Value:
    own_batch = callee.bindings.batch

    def retyped(leaf: Value) -> Value:
        if not isinstance(leaf, Tensor):
            return leaf
        spliced = [bindings.batch or () if (axis,) == own_batch else (axis,) for axis in leaf.shape]
        dtype = bindings.dtypes.get(leaf.dtype, leaf.dtype)
        return Tensor.of(dtype, [axis for axes in spliced for axis in axes])

    simplify = ev.solver.facts.simplify
    sized = containers.map_sizes(ev, callee.result, lambda size: simplify(size.substitute(values)))
    return containers.map_leaves(ev, sized, retyped)


def meet_requirements(
    ev: Evaluator, callee: Expansion, given: Arguments, bindings: Bindings
) -> dict[Symbol, Size]:
    """Demand what a model requires. Return the value in this call of each of its input symbols."""
    values = {
        size.atom: bindings.sizes[name]
        for name, size in callee.bindings.sizes.items()
        if name in bindings.sizes and isinstance(size.atom, Symbol)
    }
    for symbol, path in callee.inputs.items():
        if symbol not in values:
            found = _size_at(ev, given, path)
            values[symbol] = Size.fresh(signed=symbol.signed) if found is None else found
    for requirement in callee.requirements:
        if not _meets(ev, requirement, values):
            symbols = sorted(requirement.condition.symbols, key=lambda symbol: symbol.name)
            raise matching.Mismatch(
                _unmet(callee, requirement, {s: values[s] for s in symbols}), None
            )
    return values


def _meets(ev: Evaluator, requirement: Requirement, values: dict[Symbol, Size]) -> bool:
    solver, before = ev.solver, ev.solver.position
    guarded = False
    try:
        for guard in (guard.substitute(values) for guard in requirement.when):
            taken = solver.decide(guard)
            if taken is False:
                return True
            if taken is None:
                solver.position, guarded = solver.position.under(guard), True
        return solver.require(requirement.condition.substitute(values)) or guarded
    except ZeroDivisionError:
        return guarded
    finally:
        if guarded:
            solver.position = before


def _unmet(callee: Expansion, requirement: Requirement, values: dict[Symbol, Size]) -> Problem:
    def told(symbol: Symbol, value: Size) -> str:
        place = format_path(callee.inputs.get(symbol, ()))
        return f"{Size.of(symbol)} is {value}" + (
            f" (`{place}`)" if place not in ("", symbol.name) else ""
        )

    facts = " and ".join(told(symbol, value) for symbol, value in values.items())
    source = (
        (Note("the requirement comes from ", requirement.origin),) if requirement.origin else ()
    )
    message = f"`{callee.function.name}` requires {requirement}, but {facts}"
    return Problem(message, notes=(*source, *provenance(values.values())))


def _size_at(ev: Evaluator, given: dict[str, Value], path: Path) -> Size | None:
    value: Value = UNBOUND
    for step in path:
        value = branches.resolve(
            ev, given.get(str(step.key)) if step.kind == "name" else _step(ev, value, step)
        )
    match value:
        case Truth(condition) if (decided := ev.solver.decide(condition)) is not None:
            return Size.of(decided)
        case Truth(Compare(size, "!=")) if isinstance(size.atom, Flag):
            return size
    return Size.of(value) if isinstance(value, int | Size) else None


def _step(ev: Evaluator, value: Value, step: Step) -> Value:
    kind, key = step
    if kind == "present":
        return UNBOUND if isinstance(value, Either | Unknown) else value is not None
    if kind == "length":
        return containers.length(ev, value)
    if kind == "axis" and isinstance(value, Tensor) and isinstance(key, int):
        split = split_at(value.shape, key)
        return split[1] if split else UNBOUND
    if kind == "attribute" and isinstance(value, Instance):
        return value.attributes.get(str(key))
    held = containers.opened(value)
    if kind == "item" and isinstance(held, dict):
        return held.get(key, UNBOUND)
    parts = containers.parts(held)
    return parts[key] if kind == "item" and isinstance(key, int) and key < len(parts) else UNBOUND
