"""Decides, for each demand on sizes, whether it is proved, a requirement or an error."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mathflow.shapes import conditions
from mathflow.shapes.conditions import Condition
from mathflow.shapes.facts import Facts
from mathflow.shapes.origin import Origin
from mathflow.shapes.size import Clamp, Quotient, Size, Symbol, cancelled, plainly_nonnegative

_MOST_HYPOTHESES = 64
_LONGEST_PERIOD = 32
# Beside a size this large, all that a division rounds away is negligible.
_HUGE = 10**30


@dataclass(frozen=True, slots=True)
class Requirement:
    """A condition that each call must meet, if it takes the branches in `when`."""

    condition: Condition
    when: tuple[Condition, ...] = ()
    origin: Origin | None = field(default=None, compare=False)

    @property
    def symbols(self) -> frozenset[Symbol]:
        return self.condition.symbols.union(*(guard.symbols for guard in self.when))

    @property
    def claim(self) -> Condition:
        """What holds of every valid call: the condition, or that a branch is not taken."""
        return conditions.any_of(*(guard.negated() for guard in self.when), self.condition)

    def __str__(self) -> str:
        return f"{self.condition}" + (f" if {conditions.all_of(*self.when)}" if self.when else "")


class Position(NamedTuple):
    """What holds on one path through a model, and the branches that lead there."""

    facts: Facts
    path: tuple[Condition, ...]

    def under(self, condition: Condition) -> Position:
        return Position(self.facts.assume(condition), (*self.path, condition))


def firmer(a: Size, b: Size) -> Size:
    """Of two sizes that are equal, return the one that later proofs can do more with."""
    return b if a.flexible and not b.flexible else a


class Solver:
    def __init__(self) -> None:
        self.position = Position(Facts(), ())
        self.requirements: list[Requirement] = []
        # Given to the requirements found from now on.
        self.origin: Origin | None = None
        # Symbols whose value a caller chooses, so that both arms of a branch on them must work.
        self.inputs: set[Symbol] = set()

    @property
    def facts(self) -> Facts:
        return self.position.facts

    def decide(self, condition: Condition) -> bool | None:
        return self.facts.decide(condition)

    def same(self, a: Size | int, b: Size | int) -> bool | None:
        """Compare two sizes: equal, different, or None for unknown."""
        a, b = Size.of(a), Size.of(b)
        if a.value is not None and b.value is not None:
            return a.value == b.value
        return a == b or self.decide(conditions.equal(a, b))

    def value(self, size: Size) -> int | None:
        return self.facts.reduce(size).value

    def assume(self, condition: Condition) -> None:
        self.position = Position(self.facts.assume(condition), self.position.path)

    def require(self, condition: Condition) -> bool:
        """Make the condition a requirement unless it is proved. False if it can never hold."""
        verdict = self.decide(condition)
        if verdict is None:
            self.requirements.append(Requirement(condition, self.position.path, self.origin))
            self.assume(condition)
        return verdict is not False

    def equate(self, a: Size, b: Size | int) -> bool:
        """Demand `a == b`. Of declared sizes, only divisibility and bounds may be asked."""
        b = Size.of(b)
        verdict = self.same(a, b)
        if verdict is not None:
            return verdict
        if self._explain(a, b):
            return True
        if self._fails_in_a_case(a, b) or self._only_if_empty(a, b):
            return False
        names = (a - b).symbols
        ties_none = len(names) == 1 or not a.symbols or not b.symbols
        may_fix = ties_none and all(name.may_be_fixed for name in names)
        # In a proof, a plain function's names come only with an instance that it has made.
        may_fix |= bool(self.inputs) and any(name.may_be_fixed for name in names)
        return (a.flexible or b.flexible or may_fix) and self.require(conditions.equal(a, b))

    def broadcast(self, a: Size, b: Size) -> Size | None:
        """Return the size that two axes stretch to, or None if they clash."""
        if a == b:
            return b if a.loose else a
        for unit, other in ((a, b), (b, a)):
            if self.value(unit) == 1 and (unit.flexible or unit == 1):
                return other
        for unit, other in ((a, b), (b, a)):
            # The slice `x[-1:]` has size `min(T, 1)`, and is meant to stretch.
            if (
                unit.depth
                and self.decide(conditions.at_least(1, unit))
                and self._explain(unit, Size.of(1))
            ):
                return other
        stretchy = [s for s in (a, b) if self._may_be_one(s)]
        if not stretchy or self.same(a, b) or self._explain(a, b):
            return firmer(a, b) if self.equate(a, b) else None
        if len(stretchy) == 2 and self._only_if_empty(a, b):
            return None
        options = [conditions.equal(a, b), *(conditions.equal(s, 1) for s in stretchy)]
        possible = (option for option in options if self.decide(option) is not False)
        if not self.require(conditions.any_of(*possible)):
            return None
        if len(stretchy) == 2:
            return Size.fresh()
        return b if stretchy[0] is a else a

    def quotient(self, total: Size, divisor: Size) -> Size | None:
        """Return `total / divisor`, requiring that it is whole. None if it never is."""
        if (exact := total.divided_exactly(divisor)) is not None:
            return exact
        if self.value(divisor) == 0:
            return None
        for hypotheses in itertools.chain([()], self._hypotheses(divisor)):
            if (facts := self._supposing(hypotheses)) is None:
                continue
            exact = facts.reduce(total).divided_exactly(facts.reduce(divisor))
            if exact is not None and all(map(self.require, hypotheses)):
                return Size(facts.restore(exact).terms, total.flexible or divisor.flexible)
        whole = conditions.divisible(*cancelled(total, divisor))
        return total // divisor if self.require(whole) else None

    def _may_be_one(self, size: Size) -> bool:
        flexible = any(symbol.flexible for symbol in size.symbols)
        return flexible and self.same(size, 1) is not False

    def _only_if_empty(self, a: Size, b: Size) -> bool:
        """Tell whether the two differ as `3*width` and `width` do."""
        a, b = self.facts.reduce(a), self.facts.reduce(b)
        if not a.terms or not b.terms or any(not s.name or s.varying for s in a.symbols):
            return False
        difference = a - b
        scaled = a.terms.keys() == b.terms.keys() and not difference.depth
        return scaled and (plainly_nonnegative(difference) or plainly_nonnegative(-difference))

    def _fails_in_a_case(self, a: Size, b: Size) -> bool:
        """Tell whether a branch that a caller can choose makes the two differ."""
        for symbol in (a - b).symbols:
            if symbol.cases and symbol.cases[0].symbols <= self.inputs:
                for taken in (symbol.cases[0], symbol.cases[0].negated()):
                    case = Solver()
                    case.position, case.inputs = self.position.under(taken), self.inputs
                    sides = [case.facts.simplify(side) for side in (a, b)]
                    settled = all(symbol not in side.symbols for side in sides)
                    if self.decide(taken) is None and settled:
                        hard = (Size(side.terms, a.loose or b.loose) for side in sides)
                        if not case.equate(*hard):
                            return True
        return False

    def _explain(self, a: Size, b: Size) -> bool:
        """Find the divisibility or bounds that make two sizes equal, and require them."""
        if _outgrows_rounding(self.facts.reduce(difference := a - b)):
            return False
        found: tuple[Condition, ...] = ()
        for hypotheses in self._hypotheses(difference):
            if found and len(hypotheses) > len(found):
                break
            facts = self._supposing(hypotheses)
            if facts is None or facts.reduce(difference) != 0:
                continue
            if facts.reduce(a) == 0 and 0 not in (self.value(a), self.value(b)):
                # Any two slices agree if both are empty, which nobody means.
                continue
            if found and self._supposing(found + hypotheses) is None:
                # Several remainders would do, and requiring one would turn away the others.
                return self.require(conditions.equal(difference, 0))
            found = found or hypotheses
            if _is_only_way(found, difference):
                break
        return bool(found) and all(map(self.require, found))

    def _supposing(self, hypotheses: tuple[Condition, ...]) -> Facts | None:
        facts = self.facts
        for hypothesis in hypotheses:
            if facts.decide(hypothesis) is False:
                return None
            facts = facts.assume(hypothesis)
        return facts

    def _hypotheses(self, size: Size) -> Iterator[tuple[Condition, ...]]:
        """Yield sets of conditions that would each remove a rounding or a clamp, smallest first."""
        choices = _choices(self.facts.restore(self.facts.reduce(size)))
        if any(not isinstance(atom, Symbol) for atom in size.atoms()):
            choices = choices or _choices(size)
        sets = (
            hypotheses
            for count in range(1, len(choices) + 1)
            for chosen in itertools.combinations(choices, count)
            for hypotheses in itertools.product(*chosen)
        )
        yield from itertools.islice(sets, _MOST_HYPOTHESES)
        if len(choices) > 2:
            yield tuple(options[0] for options in choices)


def _outgrows_rounding(size: Size) -> bool:
    """Tell whether a size grows with its symbols, as `H//2 - W//2` does and `H % 2` does not."""
    atoms = [atom for atom in size.atoms() if not isinstance(atom, Symbol)]
    if not atoms or not all(isinstance(a, Quotient) and a.divisor.value for a in atoms):
        return False
    values = {symbol: _HUGE * (3 + index) for index, symbol in enumerate(size.symbols)}
    terms = [Size({monomial: c}).evaluate(values) for monomial, c in size.terms.items()]
    return abs(sum(terms)) * math.isqrt(_HUGE) > max(map(abs, terms))


def _is_only_way(hypotheses: tuple[Condition, ...], difference: Size) -> bool:
    """Tell whether the difference is a plain multiple of one remainder, as `B * (D % 8)` is."""
    match hypotheses:
        case (conditions.Compare(remainder, "=="),):
            factor = difference.divided_exactly(remainder)
            return factor is not None and not factor.depth
    return False


def _choices(size: Size) -> list[list[Condition]]:
    bounds: list[list[Condition]] = []
    periods: dict[Size, int] = {}
    offsets: dict[Size, set[int]] = {}
    for atom in size.atoms():
        if isinstance(atom, Clamp):
            bounds.append([conditions.at_least(s, 0) for s in (atom.operand, -atom.operand)])
        elif isinstance(atom, Quotient) and (divisor := atom.divisor.value):
            varying = atom.numerator - atom.numerator.constant
            periods[varying] = math.lcm(periods.get(varying, 1), divisor)
            offsets.setdefault(varying, {0}).add(atom.numerator.constant)
        elif isinstance(atom, Quotient):
            bounds.append([conditions.divisible(atom.numerator, atom.divisor)])
    for varying, period in periods.items():
        every = range(period) if len(periods) == 1 and period <= _LONGEST_PERIOD else ()
        likely_first = dict.fromkeys([*sorted(offsets[varying]), *every])
        bounds.append([conditions.divisible(varying + n, period) for n in likely_first])
    return bounds
