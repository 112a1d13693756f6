"""The normal form of linear algebra: products of labelled factors, with no order of evaluation.

Axes of size 1 have no labels, so a vector, a row and a column are one form, and broadcasting is
only a missing label. Forms are interned: however a value was written, it is one object.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, cast

from mathflow.compile.optimize.algebra.formula import Labels, shape_of
from mathflow.compile.optimize.dataflow import Value
from mathflow.shapes.tensor import Axis, Shape


@dataclass(frozen=True, eq=False, slots=True)
class Form:
    """A tensor. Inside it, its own axes have the labels 0, 1 and so on."""

    axes: Shape


class Factor(NamedTuple):
    """A form with a label for each axis."""

    form: Form
    labels: Labels

    def renamed(self, names: Mapping[int, int]) -> Factor:
        return Factor(self.form, tuple([names.get(label, label) for label in self.labels]))


@dataclass(frozen=True, eq=False, slots=True)
class Given(Form):
    """A tensor or a Python number that is not looked into."""

    value: Value


@dataclass(frozen=True, eq=False, slots=True)
class Product(Form):
    """The product of the factors, summed over every label that is not one of its own."""

    factors: tuple[Factor, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Sum(Form):
    terms: tuple[Factor, ...]
    negated: tuple[bool, ...]
    # It was made by factoring, and distributing over it would only undo that.
    factored: bool


@dataclass(frozen=True, eq=False, slots=True)
class Inverse(Form):
    """The inverse along the last two axes."""

    matrix: Factor


@dataclass(frozen=True, eq=False, slots=True)
class Factorisation(Form):
    """The work that all solves with one matrix on one side share. It has no value."""

    inverse: Inverse


@dataclass(frozen=True, eq=False, slots=True)
class Reciprocal(Form):
    divisor: Factor


@dataclass(frozen=True, eq=False, slots=True)
class Identity(Form):
    """The identity matrix. `value` is None for the one that `diag` implies."""

    value: Value | None


_F = TypeVar("_F", bound=Form)


def labels_in(factors: Iterable[Factor]) -> dict[int, Axis]:
    """Return the labels in the order in which they occur, each with its size."""
    found: dict[int, Axis] = {}
    for form, labels in factors:
        for label, axis in zip(labels, form.axes, strict=True):
            found.setdefault(label, axis)
    return found


def own_labels(form: Form) -> Labels:
    return tuple(range(len(form.axes)))


def is_python(form: Form) -> bool:
    """Tell whether a form is a Python number or one over such, and so has no dtype."""
    inner = form.divisor.form if isinstance(form, Reciprocal) else form
    return isinstance(inner, Given) and inner.value.type is None


def _numbered(factors: Sequence[Factor], first: Iterable[int]) -> tuple[Factor, ...]:
    """Renumber the labels from 0: those of `first`, and then the rest as they occur."""
    order = dict.fromkeys([*first, *(label for factor in factors for label in factor.labels)])
    names = {label: place for place, label in enumerate(order)}
    return tuple([factor.renamed(names) for factor in factors])


class Forms:
    """Makes forms. Each method returns a factor under the labels that it was given."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Form] = {}
        # Each product, and where each of its axes stands in its key.
        self._products: dict[Hashable, tuple[Product, Labels]] = {}
        self._ranks: dict[Form, int] = {}
        # Above any label that a form uses inside itself.
        self._fresh = itertools.count(1_000)

    def _intern(self, form: _F, *key: Hashable) -> _F:
        return cast(_F, self._known.setdefault((type(form).__name__, *key), form))

    def given(self, value: Value) -> Factor:
        """Label each axis with its position."""
        axes = {place: axis for place, axis in enumerate(shape_of(value)) if axis != 1}
        return Factor(self._intern(Given(tuple(axes.values()), value), value), tuple(axes))

    def identity(self, axis: Axis, value: Value | None, labels: Labels) -> Factor:
        return Factor(self._intern(Identity((axis, axis), value), axis, value), labels)

    def reciprocal(self, divisor: Factor) -> Factor:
        inner = Factor(divisor.form, own_labels(divisor.form))
        return Factor(self._intern(Reciprocal(inner.form.axes, inner), inner), divisor.labels)

    def inverse(self, matrix: Factor, labels: Labels) -> Factor:
        """The last two of `labels` are the matrix's rows and columns."""
        axes = labels_in([matrix])
        inner = matrix.renamed({label: place for place, label in enumerate(labels)})
        return Factor(self._intern(Inverse(tuple(axes[x] for x in labels), inner), inner), labels)

    def factorisation(self, inverse: Inverse, transposed: bool) -> Factor:
        return Factor(self._intern(Factorisation((), inverse), inverse, transposed), ())

    def sum(self, terms: Sequence[Factor], negated: Sequence[bool], factored: bool) -> Factor:
        axes = labels_in(terms)
        names = {label: place for place, label in enumerate(axes)}
        key = tuple(term.renamed(names) for term in terms), tuple(negated), factored
        return Factor(self._intern(Sum(tuple(axes.values()), *key), *key), tuple(axes))

    def product(self, factors: Sequence[Factor], keep: Iterable[int]) -> Factor:
        """Return the product, summed over the labels that are not in `keep`."""
        flat = [inner for factor in factors for inner in self.opened(factor)]
        axes, keep = labels_in(flat), set(keep)
        out = tuple([label for label in axes if label in keep])
        if len(flat) == 1 and flat[0].labels == out:
            return flat[0]
        # The order of the factors is no part of the key, so `x @ v` is found again in `vᵀ @ xᵀ`.
        in_order = sorted(flat, key=lambda x: self._ranks.setdefault(x.form, len(self._ranks)))
        key_out = [label for label in labels_in(in_order) if label in keep]
        key = _numbered(in_order, key_out), len(out)
        if key not in self._products:
            form = Product(tuple([axes[label] for label in out]), _numbered(flat, out))
            self._products[key] = form, tuple(map(key_out.index, out))
        form, places = self._products[key]
        return Factor(form, tuple([key_out[place] for place in places]))

    def opened(self, factor: Factor) -> list[Factor]:
        """Return the factors of a product, with new labels for those that it sums over."""
        if not isinstance(factor.form, Product):
            return [factor]
        names = {label: next(self._fresh) for label in labels_in(factor.form.factors)}
        names.update(enumerate(factor.labels))
        return [inner.renamed(names) for inner in factor.form.factors]
