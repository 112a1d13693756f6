"""The rewrites. Each yields ways to compute a form from smaller forms.

A rewrite only has to be correct. The search decides whether it is used.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from mathflow.compile.optimize.algebra import normal_form as f
from mathflow.compile.optimize.algebra import steps
from mathflow.compile.optimize.algebra.formula import is_same
from mathflow.compile.optimize.algebra.normal_form import (
    Factor,
    Form,
    Product,
    Sum,
    labels_in,
    own_labels,
)
from mathflow.compile.optimize.algebra.normalising import Normaliser
from mathflow.shapes.tensor import length_of


@dataclass(frozen=True, slots=True)
class Way:
    """One step, with its operands under the labels of the form that it computes."""

    step: steps.Step
    operands: tuple[Factor, ...] = ()
    # What to tell the reader of the generated source.
    note: str | None = None


_Rewrite: TypeAlias = Callable[[Any, Normaliser], Iterable[Way]]
_R = TypeVar("_R", bound=_Rewrite)
_REWRITES: defaultdict[type[Form], list[_Rewrite]] = defaultdict(list)
# Past this many splits of one product, the rest are not tried.
_MOST_SPLITS = 256


def ways_of(form: Form, normaliser: Normaliser) -> list[Way]:
    if isinstance(form, Product) and (shortcut := next(_through_identity(form, normaliser), None)):
        return [shortcut]
    return [way for rewrite in _REWRITES[type(form)] for way in rewrite(form, normaliser)]


def _rewrite(kind: type[Form]) -> Callable[[_R], _R]:
    def register(rewrite: _R) -> _R:
        _REWRITES[kind].append(rewrite)
        return rewrite

    return register


def _each(product: Product, kind: type[Form] = Form) -> Iterator[tuple[Factor, list[Factor]]]:
    """Yield each factor of a kind, with the other factors."""
    factors = product.factors
    for place, factor in enumerate(factors):
        if isinstance(factor.form, kind):
            yield factor, [*factors[:place], *factors[place + 1 :]]


# Forms as they stand


@_rewrite(f.Given)
@_rewrite(f.Identity)
def _at_hand(form: f.Given | f.Identity, _: Normaliser) -> Iterator[Way]:
    if form.value is not None:
        yield Way(steps.Take(form.value, builds=isinstance(form, f.Identity)))


@_rewrite(f.Inverse)
def _inverted(form: f.Inverse, normaliser: Normaliser) -> Iterator[Way]:
    """A solve leaves a smaller residual, so only an inverse that the user wrote is built."""
    if form in normaliser.written_inverses:
        yield Way(steps.Invert(), (form.matrix,))


@_rewrite(f.Factorisation)
def _factorised(form: f.Factorisation, _: Normaliser) -> Iterator[Way]:
    yield Way(steps.Factorise(), (form.inverse.matrix,))


@_rewrite(f.Reciprocal)
def _one_over(form: f.Reciprocal, _: Normaliser) -> Iterator[Way]:
    if not f.is_python(form):
        yield Way(steps.Reciprocate(), (form.divisor,))


@_rewrite(Sum)
def _added(form: Sum, _: Normaliser) -> Iterator[Way]:
    yield Way(steps.Add(form.negated), form.terms)


@_rewrite(Product)
def _reduced(form: Product, _: Normaliser) -> Iterator[Way]:
    """A lone factor is summed over, or its diagonal is taken."""
    if len(form.factors) == 1:
        yield Way(steps.Reduce(), form.factors)


# Products


@_rewrite(Product)
def _reordered(form: Product, normaliser: Normaliser) -> Iterator[Way]:
    """`(A B) C = A (B C)`: the product of any two parts. Each part sums over its own labels."""
    scalars = [factor for factor in form.factors if not factor.labels]
    tensors = [factor for factor in form.factors if factor.labels]
    splits = list(_splits(tensors, len(form.axes)))
    if scalars:
        splits = [x for a, b in splits for x in ((a + scalars, b), (a, b + scalars))]
        splits += [(rest, [x]) for x, rest in _each(form) if not x.labels and rest][-2:]
        splits += [(tensors, scalars)] if tensors and len(scalars) > 1 else []
    for left, right in splits:
        yield from _multiplied(form, left, right, normaliser)


def _multiplied(
    form: Product, left: list[Factor], right: list[Factor], normaliser: Normaliser
) -> Iterator[Way]:
    out = own_labels(form)
    if all(f.is_python(factor.form) for factor in left):
        return
    a = normaliser.forms.product(left, [*out, *labels_in(right)])
    b = normaliser.forms.product(right, [*out, *labels_in(left)])
    yield Way(steps.Multiply(), (a, b))
    for top, bottom in (a, b), (b, a):
        if isinstance(bottom.form, f.Reciprocal) and {*a.labels, *b.labels} == set(out):
            divisor = Factor(bottom.form.divisor.form, bottom.labels)
            yield Way(steps.Divide(), (top, divisor))


def _splits(factors: Sequence[Factor], rank: int) -> Iterator[tuple[list[Factor], list[Factor]]]:
    """Yield the ways to part factors in two, such that no part holds a needless outer product."""
    if len(factors) < 2:
        return
    batch = set(range(rank)).intersection(*(factor.labels for factor in factors))
    labels = [set(factor.labels) - batch for factor in factors]
    everything = frozenset(range(len(factors)))
    near = [frozenset(j for j in everything if labels[j] & own) for own in labels]

    def pieces(part: frozenset[int]) -> Iterator[frozenset[int]]:
        while part:
            piece, grown = frozenset[int](), frozenset([min(part)])
            while grown != piece:
                piece, grown = grown, grown.union(*(near[i] & part for i in grown))
            yield piece
            part -= piece

    parts = list(pieces(everything))
    if len(parts) == 1:
        parts = [frozenset([0])]
        for part in parts:
            larger = (part | {j} for j in sorted(everything - part) if near[j] & part)
            parts += [x for x in larger if x not in parts and len(parts) < _MOST_SPLITS]
        parts = [part for part in parts if len(list(pieces(everything - part))) == 1]
    elif len(parts) == 2:
        del parts[1]
    for part in parts:
        yield [factors[i] for i in sorted(part)], [factors[i] for i in sorted(everything - part)]


def _through_identity(form: Product, normaliser: Normaliser) -> Iterator[Way]:
    """`I x = x`, and so `diag(d) x = d * x`. This always wins, so no other way is tried."""
    for identity, rest in _each(form, f.Identity):
        kept, dropped = sorted(identity.labels)
        merged = [factor.renamed({dropped: kept}) for factor in rest]
        sizes = [x.form.axes[x.labels.index(kept)] for x in merged if kept in x.labels]
        # Another factor must have the identity's size, or a mismatch would go unnoticed.
        if any(is_same(size, identity.form.axes[0]) for size in sizes):
            product = normaliser.forms.product(merged, own_labels(form))
            if dropped == kept or dropped >= len(form.axes):
                yield Way(steps.Same(), (product,), "no diagonal matrix built")
            else:
                yield Way(steps.Diagonal(kept, dropped), (product,))


@_rewrite(Product)
def _solved(form: Product, normaliser: Normaliser) -> Iterator[Way]:
    """`inv(A) B = solve(A, B)`, on either side."""
    out = set(own_labels(form))
    for inverse, rest in _each(form, f.Inverse):
        assert isinstance(inverse.form, f.Inverse)
        *batch, row, column = inverse.labels
        others = set(labels_in(rest))
        for free, summed in (row, column), (column, row):
            meets = free in out - others and summed in others - out
            # `solve` does not broadcast, and takes one axis of right-hand sides, so not a `...`.
            sides = [form.axes[label] for label in out - {free, *batch}]
            fits = set(batch) <= out & others and length_of(tuple(sides)).value in (0, 1)
            if meets and fits and len(set(inverse.labels)) == len(inverse.labels):
                matrix = inverse.form.matrix.renamed(dict(enumerate(inverse.labels)))
                side = normaliser.forms.product(rest, {*out, summed})
                shared = normaliser.forms.factorisation(inverse.form, transposed=free == column)
                step = steps.Solve(tuple(batch), free, summed)
                yield Way(step, (matrix, side, shared), "solved without an inverse")


@_rewrite(Product)
def _distributed(form: Product, normaliser: Normaliser) -> Iterator[Way]:
    """`(W + A B) x = W x + A B x`, where that may save building a term."""
    out = own_labels(form)
    for total, rest in _each(form, Sum):
        assert isinstance(total.form, Sum)
        # Expanding a square, or a difference of plain tensors, would cancel away their digits.
        squared = any(
            form is total.form or (isinstance(form, Sum) and set(labels) == set(total.labels))
            for form, labels in rest
        )
        if squared or total.form.factored or not _is_built(total.form):
            continue
        if set(total.labels) <= set(out) and len(set(total.labels)) == len(total.labels):
            continue
        terms = [term.renamed(dict(enumerate(total.labels))) for term in total.form.terms]
        products = []
        for term in terms:
            factors = [term if factor is total else factor for factor in form.factors]
            # A term that is broadcast along a summed axis counts once for each place on it.
            absent = labels_in([total]).keys() - labels_in(factors).keys() - set(out)
            counts = [normaliser.count(labels_in([total])[label]) for label in sorted(absent)]
            if None not in counts:
                products.append(normaliser.forms.product([*factors, *filter(None, counts)], out))
        if len(products) == len(terms):
            products[-1] = _without_ones(products[-1], labels_in(products[:-1]), normaliser)
            yield Way(steps.Add(total.form.negated), tuple(products), "distributed over a sum")


def _without_ones(term: Factor, broadcast: Container[int], normaliser: Normaliser) -> Factor:
    """Drop the vectors of ones from a term where broadcasting does their work."""

    def is_needless(factor: Factor) -> bool:
        value = factor.form.value if isinstance(factor.form, f.Given) else None
        is_ones = value is not None and value.op == "tf.ones" and not value.anchored
        return is_ones and all(x in term.labels and x in broadcast for x in factor.labels)

    rest = [factor for factor in normaliser.forms.opened(term) if not is_needless(factor)]
    return normaliser.forms.product(rest, term.labels) if labels_in(rest) else term


def _is_built(form: Form) -> bool:
    """Tell whether a form is, or has a part that is, more than elementwise work."""
    match form:
        case Sum():
            return any(_is_built(term.form) for term in form.terms)
        case Product():
            largest = max(len(factor.labels) for factor in form.factors)
            spans = len(labels_in(form.factors)) > largest
            return spans or any(_is_built(factor.form) for factor in form.factors)
    return isinstance(form, f.Identity | f.Inverse)


@_rewrite(Sum)
def _factored(form: Sum, normaliser: Normaliser) -> Iterator[Way]:
    """`A x + A y = A (x + y)`."""
    out = own_labels(form)
    terms = list(_terms(Factor(form, out), negated=False))
    remainders: defaultdict[Factor, dict[int, Factor]] = defaultdict(dict)
    for place, (term, _) in enumerate(terms):
        factors = normaliser.forms.opened(term)
        for index, factor in enumerate(factors):
            # The factor's summed labels get the same names in every term.
            names = {x: len(out) + i for i, x in enumerate(factor.labels) if x not in out}
            rest = [x.renamed(names) for i, x in enumerate(factors) if i != index]
            if names and set(names.values()) <= labels_in(rest).keys():
                remainder = normaliser.forms.product(rest, [*out, *names.values()])
                remainders[factor.renamed(names)].setdefault(place, remainder)
    for common, found in remainders.items():
        first, *others = (labels_in([remainder]) for remainder in found.values())
        alike = all(
            x.keys() == first.keys() and all(is_same(x[label], first[label]) for label in x)
            for x in others
        )
        if others and alike:
            inner = normaliser.forms.sum(
                [*found.values()], [terms[i][1] for i in found], factored=True
            )
            product = normaliser.forms.product([common, inner], out)
            left = [term for place, term in enumerate(terms) if place not in found]
            signs = (False, *(negated for _, negated in left))
            yield Way(steps.Add(signs), (product, *(x for x, _ in left)), "common factor taken out")


def _terms(factor: Factor, negated: bool) -> Iterator[tuple[Factor, bool]]:
    if not isinstance(factor.form, Sum):
        yield factor, negated
        return
    for term, minus in zip(factor.form.terms, factor.form.negated, strict=True):
        yield from _terms(term.renamed(dict(enumerate(factor.labels))), negated != minus)
