"""The table of rewrites. A rewrite yields derivations: ways to compute a form from smaller forms.

It only has to be correct and accurate. The search decides whether it is used.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

from mathflow.compile.optimize.algebra.normal_form import Factor, Form, Product
from mathflow.compile.optimize.algebra.normalising import Normaliser
from mathflow.compile.optimize.algebra.steps import Step


class Note(NamedTuple):
    """What the generated source says of a rewrite: in the name of a plan, and in a comment."""

    name: str
    text: str


@dataclass(frozen=True, slots=True, eq=False)
class Derivation:
    """One step, with its operands under the labels of the form that it computes."""

    step: Step
    operands: tuple[Factor, ...] = ()
    note: Note | None = None


_Rewrite: TypeAlias = Callable[[Any, Normaliser], Iterable[Derivation]]
_R = TypeVar("_R", bound=_Rewrite)
_REWRITES: defaultdict[type[Form], list[_Rewrite]] = defaultdict(list)
_SHORTCUTS: defaultdict[type[Form], list[_Rewrite]] = defaultdict(list)


def rewrite(kind: type[Form], *, always_wins: bool = False) -> Callable[[_R], _R]:
    """Register a rewrite for a kind of form. If one that always wins fits, no other is tried."""

    def register(function: _R) -> _R:
        (_SHORTCUTS if always_wins else _REWRITES)[kind].append(function)
        return function

    return register


def derivations_of(form: Form, normaliser: Normaliser) -> list[Derivation]:
    for shortcut in _SHORTCUTS[type(form)]:
        for derivation in shortcut(form, normaliser):
            return [derivation]
    return [found for function in _REWRITES[type(form)] for found in function(form, normaliser)]


def each(product: Product, kind: type[Form] = Form) -> Iterator[tuple[Factor, list[Factor]]]:
    """Yield each factor of a kind, with the other factors."""
    factors = product.factors
    for place, factor in enumerate(factors):
        if isinstance(factor.form, kind):
            yield factor, [*factors[:place], *factors[place + 1 :]]
