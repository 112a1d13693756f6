"""Statements about sizes, such as `T <= 1024` or `D % H == 0`."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from mathflow import limits
from mathflow.records import record
from mathflow.shapes.formatting import divisions, format_remainder
from mathflow.shapes.size import Clamp, Quotient, Size, Symbol

Relation: TypeAlias = Literal["==", "!=", ">="]
_TESTS = {"==": operator.eq, "!=": operator.ne, ">=": operator.ge}


@record()
class Compare:
    """`size == 0`, `size != 0` or `size >= 0`. Where `size` divides by zero, none holds."""

    size: Size
    relation: Relation

    @property
    def symbols(self) -> frozenset[Symbol]:
        return self.size.symbols

    def negated(self) -> Condition:
        if self.relation == ">=":
            return at_least(-self.size, 1)
        return Compare(self.size, "!=" if self.relation == "==" else "==")

    def substitute(self, values: Mapping[Symbol, Size]) -> Condition:
        try:
            size = self.size.substitute(values)
        except ZeroDivisionError:
            return NEVER
        return at_least(size, 0) if self.relation == ">=" else Compare(size, self.relation)

    def holds(self, values: Mapping[Symbol, int]) -> bool:
        try:
            return self.holds_of(self.size.evaluate(values))
        except ZeroDivisionError:
            return False

    def holds_of(self, value: int) -> bool:
        """Tell whether it holds if the size comes to this."""
        return bool(_TESTS[self.relation](value, 0))

    def __str__(self) -> str:
        size, relation = self.size, self.relation
        if relation != ">=":
            if isinstance(size.atom, Flag):
                return size.atom.name if relation == "!=" else size.atom.opposite
            if found := as_remainder(size):
                return f"{format_remainder(found.dividend, found.divisor)} {relation} {found.rest}"
        return min((_balanced(*sides, relation) for sides in _sides(size)), key=len)


def _sides(size: Size) -> Iterator[tuple[Size, Size]]:
    """Yield ways to read `size` as `left - right`."""
    left = Size({m: c for m, c in size.terms.items() if c > 0 and m})
    right = left - size
    if right.constant < 0 and (right.value is None or not left.terms):
        left, right = left - right.constant, right - right.constant
    yield left, right
    if size.depth:
        # A `min` or a `max` reads best in one piece.
        yield size - size.constant, Size.of(-size.constant)
        for atom, coefficient, rest in size.linear():
            if isinstance(atom, Symbol):
                term = coefficient * Size.of(atom)
                yield (term, -rest) if coefficient > 0 else (rest, -term)


def _balanced(left: Size, right: Size, relation: Relation) -> str:
    if left.value is not None and right.value is None:
        left, right = right - right.constant, left - right.constant
        return f"{left} {relation.replace('>', '<')} {right}"
    if relation != ">=" or right.value is not None:
        return f"{left} {relation} {right}"
    return f"{right - 1} < {left}" if right.constant == 1 else f"{right} <= {left}"


@record()
class Junction:
    """All of `parts`, or any of them."""

    word: Literal["and", "or"]
    parts: tuple[Condition, ...]

    @property
    def symbols(self) -> frozenset[Symbol]:
        return frozenset().union(*(part.symbols for part in self.parts))

    def negated(self) -> Condition:
        word: Literal["and", "or"] = "or" if self.word == "and" else "and"
        return Junction(word, tuple(part.negated() for part in self.parts))

    def substitute(self, values: Mapping[Symbol, Size]) -> Condition:
        return Junction(self.word, tuple(part.substitute(values) for part in self.parts))

    def holds(self, values: Mapping[Symbol, int]) -> bool:
        combine = all if self.word == "and" else any
        return combine(part.holds(values) for part in self.parts)

    def __str__(self) -> str:
        parts = (f"({p})" if isinstance(p, Junction) else str(p) for p in self.parts)
        return f" {self.word} ".join(parts) or str(self.word == "and")


Condition: TypeAlias = Compare | Junction

NEVER = Compare(Size.of(-1), ">=")


@dataclass(eq=False, slots=True)
class Flag(Symbol):
    """A Python truth that is not known, as a symbol that is 0 when it is false."""

    opposite: str = ""


def flag(name: str = "a condition", opposite: str | None = None) -> Compare:
    return Compare(Size.of(Flag(name, opposite=opposite or f"not {name}")), "!=")


def equal(a: Size | int, b: Size | int) -> Compare:
    return Compare(Size.of(a) - b, "==")


def divisible(size: Size | int, divisor: Size | int) -> Compare:
    return NEVER if divisor == 0 else Compare(Size.of(size) % divisor, "==")


def at_least(a: Size | int, b: Size | int) -> Compare:
    return Compare(tightened(Size.of(a) - b), ">=")


def any_of(*parts: Condition) -> Condition:
    return parts[0] if len(parts) == 1 else Junction("or", parts)


def all_of(*parts: Condition) -> Condition:
    return parts[0] if len(parts) == 1 else Junction("and", parts)


def bounded(condition: Condition) -> Condition:
    """Return an unknown truth in the place of one that has grown too long to reason about."""
    pending, seen = [condition], 0
    while pending and seen <= limits.CONDITION_PARTS:
        part, seen = pending.pop(), seen + 1
        pending += part.parts if isinstance(part, Junction) else ()
    return condition if seen <= limits.CONDITION_PARTS else flag()


class Remainder(NamedTuple):
    """`dividend % divisor == rest`"""

    dividend: Size
    divisor: Size
    rest: int


def as_remainder(zero: Size) -> Remainder | None:
    """Read `zero == 0` as a statement about a remainder, if it is one."""
    scale = math.gcd(*zero.terms.values())
    zero = Size({monomial: c // scale for monomial, c in zero.terms.items()})
    for atom, numerator, divisor in divisions(zero):
        remainder = numerator - Size.of(atom) * divisor
        for rest in ((remainder - zero).value, (remainder + zero).value):
            if rest is None or not 0 <= rest < (divisor.value or 1):
                continue
            if divisor.value is None:
                return Remainder(numerator, divisor, 0)
            period, dividend = divisor.value, numerator - numerator.constant
            rest -= numerator.constant
            scale = math.gcd(*dividend.terms.values())
            if math.gcd(scale, period) == 1:
                # 3*H % 4 == 1 says that H % 4 == 3.
                dividend, rest = dividend // scale, rest * pow(scale, -1, period)
            return Remainder(dividend, divisor, rest % period)
    return None


def tightened(size: Size) -> Size:
    """Return a simpler size that is `>= 0` exactly when this one is: `H//2 - 3` gives `H - 6`."""
    if size.value is not None:
        return size
    scale = math.gcd(*[c for monomial, c in size.terms.items() if monomial])
    if scale > 1:
        size = Size({m: c // scale for m, c in size.terms.items() if c // scale})
    for atom, coefficient, rest in size.linear() if size.depth else ():
        if isinstance(atom, Quotient) and (divisor := atom.divisor.value) and coefficient == 1:
            return tightened(atom.numerator + divisor * rest)
        if isinstance(atom, Quotient) and (divisor := atom.divisor.value) and coefficient == -1:
            return tightened(divisor * rest + divisor - 1 - atom.numerator)
        if isinstance(atom, Clamp) and (bound := rest.value) is not None:
            if (bound < 0) == (coefficient > 0):
                return tightened(coefficient * atom.operand + bound)
            return Size.of(0 if coefficient > 0 else -1)
    return size
