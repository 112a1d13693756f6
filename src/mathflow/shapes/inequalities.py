"""A small prover for `size >= 0`. It is sound and quick, and gives up rather than search far."""

from collections.abc import Iterator

from mathflow.shapes.conditions import tightened
from mathflow.shapes.size import Atom, Clamp, Quotient, Size, Symbol, plainly_nonnegative

_DEPTH = 4
_ATTEMPTS = 60


def prove_nonnegative(size: Size, known: tuple[Size, ...]) -> bool:
    """Tell whether `size >= 0` follows from each of `known` being `>= 0`."""
    if (value := size.value) is not None:
        return value >= 0
    return _Search().prove(size, known, _DEPTH)


class _Search:
    def __init__(self) -> None:
        self.attempts = _ATTEMPTS

    def prove(self, size: Size, known: tuple[Size, ...], depth: int) -> bool:
        size = tightened(size)
        if plainly_nonnegative(size) or size in known:
            return True
        self.attempts -= 1
        if depth == 0 or self.attempts < 0 or size.value is not None:
            return False
        if plainly_nonnegative(_above_lower_bounds(size, known)):
            return True
        if any(self.prove(smaller, known, depth - 1) for smaller in _lower_bounds(size, known)):
            return True
        clamp = next((atom for atom in size.atoms() if isinstance(atom, Clamp)), None)
        return clamp is not None and all(
            self._prove_case(size, clamp, value, holds, known, depth)
            for value, holds in [(clamp.operand, clamp.operand), (Size.of(0), -clamp.operand)]
        )

    def _prove_case(
        self, size: Size, clamp: Atom, value: Size, holds: Size, known: tuple[Size, ...], depth: int
    ) -> bool:
        try:
            case = size.rewrite(lambda atom: value if atom == clamp else None)
        except ZeroDivisionError:
            return False
        return self.prove(case, (*known, tightened(holds)), depth - 1)


def _above_lower_bounds(size: Size, known: tuple[Size, ...]) -> Size:
    """Count each symbol from its least value, so that `T >= 1` turns `B*T - B` into `B*T`."""
    least: dict[Symbol, int] = {}
    for fact in known:
        symbol = (fact - fact.constant).atom
        if isinstance(symbol, Symbol) and symbol in size.symbols and fact.constant <= 0:
            least[symbol] = max(least.get(symbol, 0), -fact.constant)
    return size.substitute({symbol: Size.fresh() + bound for symbol, bound in least.items()})


def _lower_bounds(size: Size, known: tuple[Size, ...]) -> Iterator[Size]:
    """Yield sizes such that, if one is `>= 0`, so is this."""
    for fact in known:
        for monomial, coefficient in fact.terms.items():
            own = size.terms.get(monomial, 0)
            if monomial and own * coefficient > 0:
                yield size * abs(coefficient) - fact * abs(own)
                break
    for atom, coefficient, rest in size.linear():
        if isinstance(atom, Quotient) and (divisor := atom.divisor.value):
            slack = divisor - 1 if coefficient > 0 else 0
            yield divisor * rest + coefficient * (atom.numerator - slack) + divisor - 1
    for atom in size.atoms():
        if not isinstance(atom, Quotient) or atom.divisor.value is not None:
            continue
        if plainly_nonnegative(Size.of(atom)):
            yield size - atom.numerator % atom.divisor
            yield size - (atom.numerator - Size.of(atom))
