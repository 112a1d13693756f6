"""Proving a model: evaluating its body once, for every call that its signature admits."""

from __future__ import annotations

import ast
from collections.abc import Callable

from mathflow import diagnostics, limits
from mathflow.check.contracts import hints, instances, making, requirements
from mathflow.check.evaluator import Evaluator, Mode
from mathflow.check.expansion import Expansion, Premises
from mathflow.check.semantics import containers, functions, untraceable
from mathflow.check.state import patterns
from mathflow.check.state.findings import Finding
from mathflow.check.state.footprints import Footprint, attributes_in
from mathflow.check.state.frames import Frame
from mathflow.check.state.literal_uses import LiteralUses
from mathflow.check.state.observations import Context, Lost, Seen
from mathflow.check.state.patterns import Bindings, Object, Path, Step
from mathflow.check.state.scopes import Reads, note_reads, noting_reads
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Either, Function, Instance, Truth, Value
from mathflow.check.stubs.keras import subclasses
from mathflow.check.syntax import names
from mathflow.check.syntax.source import deep_recursion
from mathflow.ops.literals import Repeated
from mathflow.ops.values import Problem, Scalar, Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Batch, Tensor

_MOST_PASSES = 6


def expand(
    new_evaluator: Callable[[LiteralUses], Evaluator], function: Function, receiver: Value
) -> Expansion:
    literal_uses = LiteralUses()
    for _ in range(_MOST_PASSES):
        ev, expansion = new_evaluator(literal_uses), Expansion(function, Context(function))
        reads: Reads = set()
        try:
            with deep_recursion(), noting_reads(reads if ev.session.reuses_proofs else None):
                _expand(ev, expansion, receiver)
        except Exception as fault:
            expansion.fault, expansion.premises = fault, None
            expansion.findings = [_our_fault(function, fault)]
            return expansion
        finally:
            ev.store.restore_outside()
        if not literal_uses.decide():
            break
    if ev.session.reuses_proofs:
        expansion.footprint = Footprint(reads, ev.store)
        expansion.premises = expansion.premises if expansion.footprint.is_whole else None
    return expansion


def _run_body(ev: Evaluator, expansion: Expansion, frame: Frame) -> None:
    """Run a model's body, and keep the premises under which it can answer calls."""
    if not ev.session.reuses_proofs:
        expansion.result = functions.run_body(ev, frame)
        return
    set_up, mark, steps = ev.store.changes(0), ev.store.mark(), ev.steps
    reads: Reads = set()
    with noting_reads(reads):
        expansion.result = functions.run_body(ev, frame)
    note_reads(reads)
    if not any(ev.store.is_older(cell, frame.scope.born) for cell in ev.store.changes(mark)):
        expansion.premises = Premises(
            expansion.context.arguments[0],
            attributes_in(reads),
            set_up,
            list(dict.fromkeys(ev.solver.requirements)),
            ev.solver.facts,
            {expansion.function.node, *ev.followed},
            _knows_every_value(ev),
            ev.steps - steps,
        )


def _knows_every_value(ev: Evaluator) -> bool:
    """What a reported mistake leaves is not known either, but it hides no other one for long."""
    observed = [observation for _, _, observation in ev.log]
    if any(f.diagnostic.severity == "error" and not f.silenced for f in ev.findings):
        return not any(isinstance(each, Lost) for each in observed)
    return not any(isinstance(each, Seen) and isinstance(each.value, Unknown) for each in observed)


def _our_fault(function: Function, fault: Exception) -> Finding:
    if isinstance(fault, RecursionError | limits.LimitError | limits.OutOfSteps):
        message = f"`{function.name}` is past a limit of the checker: {fault}"
        fix = "split it into smaller models"
    else:
        message = f"mathflow failed while checking `{function.name}`: {fault!r}"
        fix = "this is a fault in mathflow and not in your code; please report it"
    problem = Problem(message, diagnostics.UNSUPPORTED, fix=fix)
    return Finding.at(function.source, function.node, problem)


def _expand(ev: Evaluator, expansion: Expansion, receiver: Value) -> None:
    function, node = expansion.function, expansion.function.node
    expansion.findings, expansion.callees, expansion.inputs = ev.findings, ev.callees, ev.inputs
    try:
        arguments = _general_arguments(ev, expansion, receiver)
    except Problem as problem:
        ev.refuse(node, problem)
        return
    ev.store.tick()
    frame = ev.frames[0] = functions.open_frame(ev, function, expansion.context, arguments)
    frame.bindings = expansion.bindings.copy()
    expansion.context.arguments.append(arguments)
    ev.solver.inputs = set(ev.inputs)
    if isinstance(node, ast.AsyncFunctionDef):
        ev.unsupported(node, "a model cannot be `async`", "define it with `def`")
        return
    _run_body(ev, expansion, frame)
    ev.findings[:] = ev.final_findings()
    if not expansion.failed and (unmet := requirements.unmet_by_defaults(ev)):
        # A warning that the line already has tells the same mistake better.
        line = unmet.diagnostic.line
        ev.findings += [unmet] * all(finding.diagnostic.line != line for finding in ev.findings)
    expansion.log = ev.log
    for context, syntax, observation in ev.log:
        context.observed[syntax].append(observation)
    if not expansion.failed:
        ev.findings += untraceable.findings(expansion.context)
    found = list(dict.fromkeys(ev.solver.requirements))
    essential = requirements.essential
    expansion.requirements = essential([r for r in found if r.symbols <= ev.inputs.keys()])
    named = (r for r in found if all(symbol.name for symbol in r.condition.symbols))
    others = essential([r for r in named if r.symbols - ev.inputs.keys()])
    expansion.other_requirements = [requirements.told_apart(ev, each) for each in others]
    expansion.closed = _is_closed(ev, expansion) and all(
        r.symbols <= ev.inputs.keys() for r in found
    )
    types = (f"{k}: {containers.format_type(v)}" for k, v in expansion.parameters.items())
    expansion.type = f"({', '.join(types)}) -> {containers.format_type(expansion.result)}"
    expansion.context.signature = expansion.signature


def _general_arguments(ev: Evaluator, expansion: Expansion, receiver: Value) -> dict[str, Value]:
    function, bindings = expansion.function, expansion.bindings
    declared = hints.of_function(ev, function)
    own_class = [Object(function.owner)] if function.owner else []
    hints.check_fields(ev, making.class_counts(ev, [*own_class, *declared.values()]))
    parameters = names.parameters(function.node.args)
    in_class = function.scope.cls is not None or receiver is not UNBOUND
    is_method = in_class and function.binding != "static" and bool(parameters)
    first: dict[str, Value] = {}
    if is_method:
        path = (Step("name", parameters[0].arg),)
        first[parameters[0].arg] = _general_receiver(ev, function, receiver, bindings, path)
    inputs = [hints.parameter_pattern(function, k, p) for k, p in declared.items() if k != "return"]
    shared = making.shared_classes(ev, inputs)
    factory = making.ValueFactory(
        ev, bindings, "parameter `{}`", declare=True, inputs=True, shared=shared
    )
    with ev.also(Mode.GUESS):
        expansion.parameters = making.general_parameters(
            ev, function, factory, skip_first=is_method
        )
    for instance in first.values():
        if isinstance(instance, Instance):
            subclasses.prepare(ev, instance, function, expansion.parameters)
    return first | expansion.parameters


def _general_receiver(
    ev: Evaluator, function: Function, receiver: Value, bindings: Bindings, path: Path
) -> Value:
    factory = making.ValueFactory(ev, bindings, "`{}`", declare=True, inputs=True)
    cls = function.scope.cls
    if receiver is UNBOUND and cls and function.binding == "class":
        return cls
    if receiver is UNBOUND and cls:
        receiver = ev.session.example_of(cls, ev) or making.general_instance(ev, cls, factory, path)
        if isinstance(receiver, Instance) and not receiver.exact:
            receiver.exact = receiver.outside = True
            instances.forget_what_changes(ev, receiver, function)
            return receiver
    if not isinstance(receiver, Instance):
        return receiver
    # The class's size names stay symbolic, so that an instance gets the verdict of its class.
    for name, pattern in instances.declared_attributes(ev, receiver.cls).items():
        if hints.has_tensors(ev, pattern) and isinstance(pattern, Tensor | patterns.Number):
            made = factory.make(pattern, (*path, Step("attribute", name)))
            ev.store.write(cell := receiver.attributes.cell(name), made)
            ev.store.overridden.add(cell)
    return receiver


def _is_closed(ev: Evaluator, expansion: Expansion) -> bool:
    own_batch = expansion.bindings.batch or ()

    def is_determined(value: Value) -> bool:
        if isinstance(value, Tensor):
            batches_known = all(
                axis in own_batch for axis in value.shape if isinstance(axis, Batch)
            )
            return value.dtype != dtypes.ANY and batches_known and value.symbols <= ev.inputs.keys()
        if isinstance(value, Size):
            return value.symbols <= ev.inputs.keys()
        return value is None or isinstance(value, Scalar | int | float | str)

    lossless = not any(f.diagnostic.code == diagnostics.UNCHECKED for f in ev.findings)
    leaves = [leaf for value in expansion.parameters.values() for leaf in containers.leaves(value)]
    described = all(is_determined(leaf) or isinstance(leaf, Truth) for leaf in leaves)
    results = containers.leaves(expansion.result)
    return (
        lossless and described and _is_plain(expansion.result) and all(map(is_determined, results))
    )


def _is_plain(value: Value) -> bool:
    held = getattr(getattr(value, "cell", None), "value", value)
    return not isinstance(held, Repeated | Either) and all(map(_is_plain, containers.parts(value)))
