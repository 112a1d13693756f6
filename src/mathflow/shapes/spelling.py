"""Sizes as text, in the way a user would write them. The text is valid Python."""

from collections.abc import Callable
from typing import TypeAlias

from mathflow.shapes.size import Atom, Clamp, Monomial, Quotient, Size, Symbol

Namer: TypeAlias = Callable[[Symbol], str]


def _own_name(symbol: Symbol) -> str:
    return symbol.name


def spell(size: Size, name: Namer = _own_name) -> str:
    """Return the shortest of the spellings of `size`."""
    spellings = [_sum(size, name)]
    # Each clamp is tried as the outermost; past a few, the search would outgrow its use.
    few = sum(not isinstance(atom, Symbol) for atom in size.atoms()) <= 4
    for atom, coefficient, rest in size.linear() if few else ():
        if isinstance(atom, Clamp):
            function = "max" if coefficient > 0 else "min"
            both = sorted(
                [rest + coefficient * atom.operand, rest], key=lambda s: s.value is not None
            )
            spellings.append(f"{function}({spell(both[0], name)}, {spell(both[1], name)})")
        elif isinstance(atom, Quotient) and coefficient == 1 and rest.terms:
            spellings.append(_quotient(atom.numerator + rest * atom.divisor, atom.divisor, name))
    for atom in size.atoms() if few else ():
        if isinstance(atom, Quotient) and size == atom.numerator % atom.divisor:
            return _quotient(atom.numerator, atom.divisor, name, " % ")
    return min(spellings, key=len)


def _sum(size: Size, name: Namer) -> str:
    terms = sorted(size.ordered(), key=lambda term: term[1] < 0)
    text = ""
    for monomial, coefficient in terms:
        sign = (" - " if coefficient < 0 else " + ") if text else "-" * (coefficient < 0)
        text += sign + _term(monomial, abs(coefficient), name, alone=sign != "-")
    return text or "0"


def _term(monomial: Monomial, coefficient: int, name: Namer, alone: bool) -> str:
    alone = alone and coefficient == 1 and len(monomial) == 1
    factors = [_atom(atom, name, alone) for atom in monomial]
    return "*".join(factors if coefficient == 1 and factors else [str(coefficient), *factors])


def _atom(atom: Atom, name: Namer, alone: bool) -> str:
    if isinstance(atom, Symbol):
        return name(atom)
    if isinstance(atom, Clamp):
        return f"max({spell(atom.operand, name)}, 0)"
    text = _quotient(atom.numerator, atom.divisor, name)
    return text if alone else f"({text})"


def _quotient(numerator: Size, divisor: Size, name: Namer, operator: str = "//") -> str:
    top, bottom = _sum(numerator, name), _sum(divisor, name)
    if len(numerator.terms) > 1:
        top = f"({top})"
    if divisor.value is None and not isinstance(divisor.atom, Symbol):
        bottom = f"({bottom})"
    return f"{top}{operator}{bottom}"
