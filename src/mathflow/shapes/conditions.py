"""Statements about sizes, such as `T <= 1024` or `D % H == 0`."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from mathflow.shapes.size import Clamp, Quotient, Size, Symbol

Relation: TypeAlias = Literal["==", "!=", ">="]
_TESTS = {"==": operator.eq, "!=": operator.ne, ">=": operator.ge}


@dataclass(frozen=True, slots=True)
class Compare:
    """`size == 0`, `size != 0` or `size >= 0`."""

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
        size = self.size.substitute(values)
        return at_least(size, 0) if self.relation == ">=" else Compare(size, self.relation)

    def holds(self, values: Mapping[Symbol, int]) -> bool:
        return bool(_TESTS[self.relation](self.size.evaluate(values), 0))

    def __str__(self) -> str:
        size, relation = self.size, str(self.relation)
        if isinstance(size.atom, Flag) and relation != ">=":
            return size.atom.name if relation == "!=" else size.atom.opposite
        for candidate in (size, -size) if relation != ">=" else ():
            if " % " in str(candidate):
                return f"{candidate} {relation} 0"
        left = Size({m: c for m, c in size.terms.items() if c > 0 and m})
        right = left - size
        if not left.terms and right.value is None:
            left, right = right - right.constant, Size.of(-right.constant)
            relation = relation.replace(">", "<")
        elif relation == ">=" and right.value is None:
            left, right, relation = right, left, "<="
        return f"{left} {relation} {right}"


@dataclass(frozen=True, slots=True)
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
        return f" {self.word} ".join(parts)


Condition: TypeAlias = Compare | Junction


@dataclass(eq=False, slots=True)
class Flag(Symbol):
    """A Python truth that is not known, as a symbol that is 0 when it is false."""

    opposite: str = ""


def flag(name: str = "a condition", opposite: str | None = None) -> Compare:
    return Compare(Size.of(Flag(name, opposite=opposite or f"not {name}")), "!=")


def equal(a: Size | int, b: Size | int) -> Compare:
    return Compare(Size.of(a) - b, "==")


def divisible(size: Size | int, divisor: Size | int) -> Compare:
    return Compare(Size.of(size) % divisor, "==")


def at_least(a: Size | int, b: Size | int) -> Compare:
    return Compare(tightened(Size.of(a) - b), ">=")


def any_of(*parts: Condition) -> Condition:
    return parts[0] if len(parts) == 1 else Junction("or", parts)


def all_of(*parts: Condition) -> Condition:
    return parts[0] if len(parts) == 1 else Junction("and", parts)


def tightened(size: Size) -> Size:
    """Return a simpler size that is `>= 0` exactly when this one is: `H//2 - 3` gives `H - 6`."""
    scale = math.gcd(*(c for monomial, c in size.terms.items() if monomial))
    if scale > 1:
        size = Size({m: c // scale for m, c in size.terms.items() if c // scale})
    for atom, coefficient, rest in size.linear():
        if isinstance(atom, Quotient) and (divisor := atom.divisor.value) and coefficient == 1:
            return tightened(atom.numerator + divisor * rest)
        if isinstance(atom, Quotient) and (divisor := atom.divisor.value) and coefficient == -1:
            return tightened(divisor * rest + divisor - 1 - atom.numerator)
        if isinstance(atom, Clamp) and (bound := rest.value) is not None:
            if (bound < 0) == (coefficient > 0):
                return tightened(coefficient * atom.operand + bound)
            return Size.of(0 if coefficient > 0 else -1)
    return size
