"""Judging the requirements that a model makes of sizes which its signature does not declare.

A requirement on an instance's sizes is no error, since some instance may meet it. Two kinds are
still almost surely mistakes: one that ties two axes of a tensor together, and one that the
instance's own defaults do not meet.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from itertools import permutations

from mathflow import diagnostics
from mathflow.check.evaluator import Checkpoint, Evaluator
from mathflow.check.state.findings import Finding
from mathflow.ops.checks import provenance
from mathflow.ops.values import Problem
from mathflow.shapes.conditions import Compare, Condition, Flag, Junction, equal
from mathflow.shapes.facts import Facts
from mathflow.shapes.size import Size, Symbol, plainly_nonnegative
from mathflow.shapes.solver import Requirement
from mathflow.shapes.tensor import Tensor, format_shape

# How many later requirements are searched for one that implies an earlier.
_LOOKAHEAD = 30


def essential(requirements: list[Requirement]) -> list[Requirement]:
    """Leave out each bound that a later one implies, as `H >= 14` does `H >= 5`."""

    def implies(strong: Requirement, weak: Requirement) -> bool:
        related = (
            strong.when in ((), weak.when) and strong.condition.symbols == weak.condition.symbols
        )
        return related and Facts().assume(strong.condition).decide(weak.condition) is True

    return [
        r
        for i, r in enumerate(requirements)
        if not any(implies(s, r) for s in requirements[i + 1 : i + _LOOKAHEAD])
    ]


def tied_axes(ev: Evaluator, start: Checkpoint, operands: Iterable[Tensor]) -> Problem | None:
    """Warn if what an op has required since `start` makes two axes of one operand equal."""
    before, required = start.position.facts, ev.solver.requirements[start.requirements :]
    outcomes = [before.assume(part) for r in required for part in _equalities(r.condition)]
    for tensor in operands if outcomes else ():
        sizes = [axis for axis in tensor.shape if isinstance(axis, Size) and axis.is_named]
        for declared, other in permutations(sizes, 2):
            name = declared.atom
            if not isinstance(name, Symbol) or name.flexible or name in other.symbols:
                continue
            tie = equal(declared, other)
            is_open = (other.flexible or other.symbols) and before.decide(tie) is None
            if is_open and any(facts.decide(tie) for facts in outcomes):
                return Problem(
                    f"this works only if the axes {declared} and {other} of"
                    f" {format_shape(tensor.shape)} have the same size",
                    diagnostics.SUSPICIOUS,
                    provenance([declared, other]),
                    "look for a missing transpose or a missing axis; if they are meant to be equal,"
                    " say so with an `assert` on the two sizes",
                )
    return None


def _equalities(condition: Condition) -> Iterator[Compare]:
    if isinstance(condition, Junction):
        for part in condition.parts:
            yield from _equalities(part)
    elif condition.relation == "==":
        yield condition


def unmet_by_defaults(ev: Evaluator) -> Finding | None:
    """Warn of the first requirement in this file that fails when each setting has its default."""
    source, facts = ev.frames[0].source, Facts()
    for symbol, default in ev.defaults.items():
        facts = facts.assume(equal(Size.of(symbol), default))
    for requirement in ev.solver.requirements if ev.defaults else ():
        guarded = facts
        open_guards = [guard for guard in requirement.when if facts.decide(guard) is not True]
        if any(facts.decide(guard) is False for guard in open_guards):
            continue
        for guard in open_guards:
            guarded = guarded.assume(guard)
        span = requirement.origin.span if requirement.origin else None
        if not _fails(guarded, requirement.condition):
            facts = facts if open_guards else facts.assume(requirement.condition)
        elif span and span.file == source.path:
            place = ast.Pass(
                lineno=span.line,
                col_offset=span.column,
                end_lineno=span.end_line,
                end_col_offset=span.end_column,
            )
            return Finding.at(source, place, _unmet(requirement, facts))
    return None


def _fails(facts: Facts, condition: Condition) -> bool:
    """Tell whether a condition is false, or true only for tensors that have no elements."""
    if isinstance(condition, Junction):
        failed = (_fails(facts, part) for part in condition.parts)
        return all(failed) if condition.word == "or" else any(failed)
    if (verdict := facts.decide(condition)) is not None or condition.relation != "==":
        return verdict is False
    size = facts.reduce(condition.size)
    is_plain = not size.depth and size.is_named
    return is_plain and (plainly_nonnegative(size) or plainly_nonnegative(-size))


def _unmet(requirement: Requirement, facts: Facts) -> Problem:
    symbols = (s for s in requirement.condition.symbols if not isinstance(s, Flag) and s.name)
    values = {symbol.name: facts.reduce(Size.of(symbol)).value for symbol in symbols}
    told = " and ".join(f"{name} is {n}" for name, n in sorted(values.items()) if n is not None)
    return Problem(
        f"this fails with the default settings: it requires {requirement.condition}"
        + (f", but {told}" if told else ""),
        diagnostics.SUSPICIOUS,
        fix="look for a setting that stands where another was meant, or mend the defaults",
    )
