"""Sizes that depend on a branch which the caller chooses, as a key's length does on a cache."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from mathflow.check.evaluator import Evaluator
from mathflow.shapes.conditions import Condition
from mathflow.shapes.size import Size, Symbol, plainly_nonnegative


def joined(ev: Evaluator, condition: Condition, then: Size, otherwise: Size) -> Size:
    """Return `then if condition else otherwise`.

    Where a caller chooses the branch, the size is named, and what both arms share is taken out. So
    the keys' `S + T` or `T` is the same size as `T` plus an offset of `S` or 0.
    """
    symbols = then.symbols | otherwise.symbols
    is_plain = all(symbol.name and not symbol.cases for symbol in symbols)
    if not is_plain or not condition.symbols <= ev.inputs.keys() or then.loose or otherwise.loose:
        return Size.of(_symbol("", condition, then, otherwise))
    shared = Size({m: c for m, c in then.terms.items() if m and otherwise.terms.get(m) == c})
    then, otherwise = then - shared, otherwise - shared
    known = ev.cases.get((condition.negated(), otherwise, then))
    name = f"({then} if {condition} else {otherwise})"
    key = condition, then, otherwise
    return shared + Size.of(known or ev.cases.setdefault(key, _symbol(name, *key)))


def _symbol(name: str, condition: Condition, then: Size, otherwise: Size) -> Symbol:
    signed = not (plainly_nonnegative(then) and plainly_nonnegative(otherwise))
    return Symbol(name, signed=signed, cases=(condition, then, otherwise))


def narrowed(ev: Evaluator, size: Size) -> Size:
    """Return a size as it is on the branches that were taken to get here."""
    arms = {
        symbol: symbol.cases[1 if taken else 2]
        for symbol in size.symbols
        if symbol.cases and symbol.name and (taken := ev.solver.decide(symbol.cases[0])) is not None
    }
    plainer = size.substitute(arms).with_origin(size.origin) if arms else size
    return ev.solver.facts.simplify(plainer)


def choices(ev: Evaluator, symbols: frozenset[Symbol]) -> Iterator[Condition]:
    """Yield each way that a caller may still choose, of the branches on which sizes depend."""
    chosen = sorted((s for s in symbols if s.cases and s.name), key=lambda s: s.serial)
    for condition in dict.fromkeys(symbol.cases[0] for symbol in chosen if symbol.cases):
        if ev.solver.decide(condition) is None:
            yield from (condition, condition.negated())


@contextmanager
def supposing(ev: Evaluator, condition: Condition) -> Iterator[None]:
    with ev.quietly():
        ev.solver.position = ev.solver.position.under(condition)
        yield
