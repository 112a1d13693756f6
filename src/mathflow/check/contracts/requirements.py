"""Judging the requirements that a model makes of sizes which its signature does not declare.

A requirement on an instance's sizes is no error, since some instance may meet it. Two kinds are
still almost surely mistakes: one that ties two axes of a tensor together, and one that the
instance's own defaults do not meet.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

from mathflow import diagnostics
from mathflow.check.evaluator import Checkpoint, Evaluator
from mathflow.check.semantics import containers
from mathflow.check.state.findings import Finding
from mathflow.check.state.work import RanOp
from mathflow.ops.checks import provenance
from mathflow.ops.values import Problem
from mathflow.shapes.conditions import Compare, Condition, Flag, Junction, equal
from mathflow.shapes.facts import Facts
from mathflow.shapes.origin import Note
from mathflow.shapes.size import Size, Symbol, plainly_nonnegative
from mathflow.shapes.solver import Requirement
from mathflow.shapes.tensor import Shape, Tensor, format_shape

# How many later requirements are searched for one that implies an earlier.
_LOOKAHEAD = 30
# How many of the latest observations are searched for a tensor whose axes an op ties.
_RECENT = 500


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


def told_apart(ev: Evaluator, requirement: Requirement) -> Requirement:
    """Word `D == D` so that it can be read, where one is the size of an object that is used."""
    own = {symbol.name for symbol in requirement.condition.symbols if symbol in ev.inputs}
    renamed = {
        symbol: Size.fresh(f"an instance's {symbol.name}")
        for symbol in requirement.condition.symbols - ev.inputs.keys()
        if symbol.name in own
    }
    return (
        replace(requirement, condition=requirement.condition.substitute(renamed))
        if renamed
        else requirement
    )


class _Tie(Problem):
    def __init__(self, shape: Shape, declared: Size, other: Size) -> None:
        super().__init__(
            f"this works only if the axes {declared} and {other} of {format_shape(shape)}"
            " have the same size",
            diagnostics.SUSPICIOUS,
            provenance([declared, other]),
            "look for a missing transpose or a missing axis; if they are meant to be equal,"
            " say so with an `assert` on the two sizes",
        )


def tied_axes(ev: Evaluator, start: Checkpoint, operands: list[Tensor]) -> Problem | None:
    """Warn if what an op has required since `start` makes two axes of one tensor equal."""
    if not (required := ev.solver.requirements[start.requirements :]):
        return None
    ran = (seen.result for _, _, seen in ev.log[-_RECENT:] if isinstance(seen, RanOp))
    earlier = [result for result in ran if isinstance(result, Tensor)]
    return _tie(ev, start.position.facts, required, operands, earlier)


def tied_by_signatures(ev: Evaluator, start: Checkpoint, passed: list[Tensor]) -> Problem | None:
    """The same for a call. What its body requires is for its own check to judge."""
    since = ev.solver.requirements[start.requirements :]
    required = [each for each in since if each.origin and each.origin.of_signature]
    return _tie(ev, start.position.facts, required, passed, [])


def _tie(
    ev: Evaluator,
    before: Facts,
    required: list[Requirement],
    operands: list[Tensor],
    earlier: list[Tensor],
) -> Problem | None:
    equalities = [part for r in required for part in _equalities(r.condition)]
    # After one tie the axes are in the wrong order, and further ties follow from that.
    if not equalities or any(isinstance(finding.problem, _Tie) for finding in ev.findings):
        return None
    outcomes = list(map(before.assume, equalities))
    # A width may well equal the input's features, and a product of the two has both as axes.
    features = {t.shape[-1] for t in _parameters(ev) if t.shape and t.dtype.kind == "float"}
    tried: set[tuple[Size, Size]] = set()
    for tensor in dict.fromkeys([*operands, *earlier]):
        sizes = [axis for axis in tensor.shape if isinstance(axis, Size) and axis.is_named]
        for declared, other in permutations(sizes, 2):
            name = declared.atom
            if not isinstance(name, Symbol) or name.flexible or name in other.symbols:
                continue
            if (declared, other) in tried or (declared in features and tensor not in operands):
                continue
            tried.add((declared, other))
            tie = equal(declared, other)
            follows = (other.flexible or other.symbols) and any(f.decide(tie) for f in outcomes)
            if follows and before.decide(tie) is None:
                return _Tie(tensor.shape, declared, other)
    return None


def _parameters(ev: Evaluator) -> Iterator[Tensor]:
    given = tuple(ev.frames[0].context.arguments[:1])
    return (leaf for leaf in containers.leaves(given) if isinstance(leaf, Tensor))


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
            return Finding.at(source, place, _unmet(ev, requirement, facts))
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


def _unmet(ev: Evaluator, requirement: Requirement, facts: Facts) -> Problem:
    # Of the ways in which two axes can broadcast, being equal is the one that was meant.
    condition = next(_equalities(requirement.condition), requirement.condition)
    symbols = [s for s in condition.symbols if not isinstance(s, Flag) and s.name]
    values = {symbol.name: facts.reduce(Size.of(symbol)).value for symbol in symbols}
    told = " and ".join(f"{name} is {n}" for name, n in sorted(values.items()) if n is not None)
    # A size with no default has its value from an earlier requirement, which may be the wrong one.
    derived = {s for s in symbols if s not in ev.defaults and values[s.name] is not None}
    earlier = (r for r in ev.solver.requirements if derived & r.condition.symbols)
    cause = next(earlier, requirement)
    notes = [Note(f"{cause.condition} is required by ", cause.origin)] if cause.origin else []
    return Problem(
        f"this fails with the default settings: it requires {condition}"
        + (f", but {told}" if told else ""),
        diagnostics.SUSPICIOUS,
        () if cause is requirement else tuple(notes),
        "look for a setting that stands where another was meant, or mend the defaults",
    )
