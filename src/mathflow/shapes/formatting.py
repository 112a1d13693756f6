"""Sizes as text, in the way a user would write them. The text is valid Python."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from mathflow.shapes.size import Atom, Clamp, Monomial, Quotient, Size, Symbol

Namer: TypeAlias = Callable[[Symbol], str]

# Python ranks `//` and `%` with `*`, but readers want brackets around them.
_SUM, _DIVISION, _PRODUCT, _PRIMARY = range(4)
# Each rounding is tried as the outermost; past a few, the search would outgrow its use.
_MOST_REARRANGED = 3
_LONGEST_REARRANGED = 40


class _Text(NamedTuple):
    text: str
    precedence: int

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def _own_name(symbol: Symbol) -> str:
    return symbol.name or "None"


def format_size(size: Size, name: Namer = _own_name) -> str:
    """Return the shortest of the forms of `size`."""
    if size.value is not None:
        return str(size.value)
    return name(symbol) if isinstance(symbol := size.atom, Symbol) else _shortest(size, name).text


def _shortest(size: Size, name: Namer) -> _Text:
    forms = [_sum(size, name)]
    roundings = sum(not isinstance(atom, Symbol) for atom in size.atoms())
    if 0 < roundings <= _MOST_REARRANGED and size.length <= _LONGEST_REARRANGED:
        forms += [*_enclosing(size, name), *_with_remainder(size, name)]
    return min(forms, key=lambda form: len(form.text))


def _enclosing(size: Size, name: Namer) -> Iterator[_Text]:
    """Move the other terms inside an atom: `T - max(T - 8, 0)` is `min(T, 8)`."""
    for atom, coefficient, rest in size.linear():
        if atom in rest.atoms():
            continue
        if isinstance(atom, Clamp):
            function = "max" if coefficient > 0 else "min"
            a, b = sorted(
                [rest + coefficient * atom.operand, rest], key=lambda s: s.value is not None
            )
            yield _Text(f"{function}({format_size(a, name)}, {format_size(b, name)})", _PRIMARY)
        elif isinstance(atom, Quotient) and coefficient == 1 and rest.terms:
            yield _division(atom.numerator + rest * atom.divisor, "//", atom.divisor, name)


def divisions(size: Size) -> Iterator[tuple[Quotient, Size, Size]]:
    """Yield each quotient with the dividends and divisors that it may have come from.

    `T//4` may be the `(T//2)//2` in `(T//2) % 2`.
    """
    quotients = [atom for atom in size.atoms() if isinstance(atom, Quotient)]
    for atom in quotients:
        yield atom, atom.numerator, atom.divisor
    for atom, inner in itertools.permutations(quotients, 2):
        ratio = atom.divisor.divided_exactly(inner.divisor)
        if ratio is not None and (Size.of(inner) // ratio).atom == atom:
            yield atom, Size.of(inner), ratio


def format_remainder(dividend: Size, divisor: Size) -> str:
    return _division(dividend, " % ", divisor, _own_name).text


def _with_remainder(size: Size, name: Namer) -> Iterator[_Text]:
    """Read `H - 2*(H//2)` as `H % 2`."""
    for atom, dividend, divisor in divisions(size):
        remainder = dividend - Size.of(atom) * divisor
        for sign, rest in [("+", size - remainder), ("-", size + remainder)]:
            if atom in rest.atoms():
                continue
            text = _division(dividend, " % ", divisor, name)
            if rest.terms:
                yield _Text(f"{format_size(rest, name)} {sign} {text.text}", _SUM)
            elif sign == "+":
                yield text


def _sum(size: Size, name: Namer) -> _Text:
    terms = size.ordered()
    first = next((term for term in terms if term[1] > 0), None)
    terms.sort(key=lambda term: (term is not first, not term[0], term[1] < 0))
    if len(terms) == 1 and first:
        return _term(*first, name)
    text = ""
    for monomial, coefficient in terms:
        term = _term(monomial, abs(coefficient), name)
        if text:
            text += f" {'-' if coefficient < 0 else '+'} {term.text}"
        elif coefficient > 0:
            text = term.text
        else:
            text = "-" + term.within(_PRODUCT)
    return _Text(text, _SUM) if text else _Text("0", _PRIMARY)


def _term(monomial: Monomial, coefficient: int, name: Namer) -> _Text:
    factors = [_atom(atom, name) for atom in monomial]
    if coefficient != 1 or not factors:
        factors.insert(0, _Text(str(coefficient), _PRIMARY))
    if len(factors) == 1:
        return factors[0]
    return _Text("*".join(factor.within(_PRIMARY) for factor in factors), _PRODUCT)


def _atom(atom: Atom, name: Namer) -> _Text:
    if isinstance(atom, Symbol):
        return _Text(name(atom), _PRIMARY)
    if isinstance(atom, Clamp):
        return _Text(f"max({format_size(atom.operand, name)}, 0)", _PRIMARY)
    return _division(atom.numerator, "//", atom.divisor, name)


def _division(numerator: Size, operator: str, divisor: Size, name: Namer) -> _Text:
    top, bottom = _shortest(numerator, name), _shortest(divisor, name)
    return _Text(f"{top.within(_PRODUCT)}{operator}{bottom.within(_PRIMARY)}", _DIVISION)


Size.formatter = format_size
