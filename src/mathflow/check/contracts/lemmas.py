"""Answering the call of a method that is a model from its proof, without following its body.

Methods call methods, and loops repeat them, so following each call multiplies the work. A proof
stands in only where following could tell nothing more. On any doubt, and wherever the call would
fail, the body is followed after all, which also gives the better message.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from mathflow.check.contracts.covering import Cover, has_a_past
from mathflow.check.evaluator import Evaluator, Mode
from mathflow.check.expansion import Expansion, Premises
from mathflow.check.library_objects import LibraryObject
from mathflow.check.state import certainty
from mathflow.check.state.findings import Finding
from mathflow.check.state.frames import Arguments
from mathflow.check.state.patterns import Bindings
from mathflow.check.state.values import (
    ALREADY_REPORTED,
    External,
    Function,
    Instance,
    List,
    Value,
    plain_int,
)
from mathflow.ops.values import Repeated
from mathflow.shapes.conditions import Condition, at_least, equal
from mathflow.shapes.size import Size, Symbol
from mathflow.shapes.solver import Requirement
from mathflow.shapes.tensor import Tensor


def result(ev: Evaluator, method: Function, given: Arguments, bindings: Bindings) -> Value:
    """Return what a call gives and demand what it requires, or else return NotImplemented."""
    receiver = next(iter(given.values()), None)
    if ev.mode not in (Mode.PLAIN, Mode.PROOF) or not _is_worth_a_proof(receiver):
        return NotImplemented
    proof = ev.session.standing_proof(method)
    if not proof or not (premises := proof.premises) or not _is_usable(ev, proof, premises):
        return NotImplemented
    start, origin = ev.checkpoint(), ev.solver.origin
    cover = Cover(ev, proof, bindings)
    with suppress(ZeroDivisionError):
        if (
            cover.holds(given)
            and _is_determined(cover, proof.result)
            and _meets(ev, premises, cover)
        ):
            found = _instantiated(ev, cover, proof.result)
            _take_over(ev, proof, premises)
            return found
    ev.forget_demands(start)
    ev.solver.origin = origin
    return NotImplemented


def _is_worth_a_proof(receiver: Value) -> bool:
    """A call changes a Keras layer, by building it or naming what it makes, so it is followed."""
    if not isinstance(receiver, Instance):
        return False
    bases = (base.name for base in receiver.cls.lineage() if isinstance(base, External))
    held = (cell.value for cell in receiver.attributes.cells.values())
    return not any(base.startswith("tf.keras.") for base in bases) and not any(
        isinstance(value, LibraryObject) for value in held
    )


def _is_usable(ev: Evaluator, proof: Expansion, premises: Premises) -> bool:
    # The mistakes of a method in another file are placed at the calls that lead to them.
    if proof.function.source is not ev.frames[0].source and _errors(proof):
        return False
    assert proof.footprint
    return ev.steps + premises.steps <= ev.budget and proof.footprint.agrees_with(ev.switch)


def _errors(proof: Expansion) -> list[Finding]:
    return [finding for finding in proof.findings if finding.diagnostic.severity == "error"]


def _is_determined(cover: Cover, value: Value) -> bool:
    match value:
        case tuple():
            return all(_is_determined(cover, item) for item in value)
        case List(kind="list", undecided=None) if cover.is_new(value):
            return _is_determined(cover, value.cell.value)
        case Repeated(item, length):
            return _is_determined(cover, (item, length))
        case Tensor(form="tensor", eager=False, contents=None):
            return not has_a_past(value) and cover.determines(value)
        case Size():
            return cover.knows(value.symbols)
    return value is None or value is ALREADY_REPORTED


def _instantiated(ev: Evaluator, cover: Cover, general: Value) -> Value:
    match general:
        case tuple():
            return tuple(_instantiated(ev, cover, item) for item in general)
        case List(cell):
            return List(ev.store.new(_instantiated(ev, cover, cell.value)))
        case Repeated(item, length):
            return Repeated(_instantiated(ev, cover, item), cover.size(length))
        case Tensor():
            return cover.tensor(general.map_sizes(cover.size))
        case Size():
            return plain_int(cover.size(general))
    return general


def _meets(ev: Evaluator, premises: Premises, cover: Cover) -> bool:
    """Demand the proof's requirements, and tell whether all that it has assumed then holds."""
    return all(_demand(ev, requirement, cover) for requirement in premises.requirements) and all(
        cover.knows(fact.symbols) and ev.solver.decide(fact.substitute(cover.sizes))
        for fact in _assumed(premises, cover)
    )


def _demand(ev: Evaluator, requirement: Requirement, cover: Cover) -> bool:
    """After False, the solver is left for the caller to put back."""
    solver, before = ev.solver, ev.solver.position
    for guard in requirement.when:
        if not cover.knows(guard.symbols):
            return False
        taken = solver.decide(guard := guard.substitute(cover.sizes))
        if taken is False:
            solver.position = before
            return True
        if taken is None:
            solver.position = solver.position.under(guard)
    if not cover.knows(symbols := requirement.condition.symbols):
        return False
    is_guarded = solver.position is not before
    condition = requirement.condition.substitute(cover.sizes)
    if (is_met := solver.decide(condition)) is None:
        solver.origin = requirement.origin
        is_met = _is_renaming(ev, {s: cover.sizes[s] for s in symbols}) and solver.require(
            condition
        )
    if is_guarded:
        solver.position = before
    return is_met


def _is_renaming(ev: Evaluator, sizes: dict[Symbol, Size]) -> bool:
    """The solver requires less of declared sizes than of others, and of a size beside itself."""
    facts = ev.solver.facts
    renamed = {symbol: size for symbol, size in sizes.items() if size.value is None}
    meant = {facts.restore(facts.reduce(size)) for size in renamed.values()}
    return (
        len(meant) == len(renamed)
        and all(size.value is not None or isinstance(size.atom, Symbol) for size in meant)
        and not any(size.depends_on_a_branch for size in renamed.values())
        and all(size.flexible or not symbol.flexible for symbol, size in renamed.items())
    )


def _assumed(premises: Premises, cover: Cover) -> Iterator[Condition]:
    facts = premises.facts
    for symbol, size in facts.solved.items():
        # Any other symbol was made by the body, and only got its meaning here.
        if symbol in cover.sizes:
            yield equal(Size.of(symbol), facts.restore(size))
    yield from (at_least(facts.restore(size), 0) for size in facts.nonnegative)
    yield from facts.others


def _take_over(ev: Evaluator, proof: Expansion, premises: Premises) -> None:
    """Record what following the body would have."""
    ev.findings += [new for new in _errors(proof) if not any(new is told for told in ev.findings)]
    ev.callees += proof.callees
    ev.steps += premises.steps
    if ev.proving or certainty.may_be_run(ev.solver.position.path):
        ev.followed |= premises.followed
