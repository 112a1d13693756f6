"""The identities that change the size of the matrix that is solved with.

Each can lose digits that the written form keeps. So its support function looks at the numbers, and
solves with the whole matrix where that would be so.
"""

from collections.abc import Iterator

from mathflow.compile.optimize.algebra import normal_form as f
from mathflow.compile.optimize.algebra import solver_steps as steps
from mathflow.compile.optimize.algebra.derivations import Derivation, Note, rewrite
from mathflow.compile.optimize.algebra.inverse_rewrites import systems
from mathflow.compile.optimize.algebra.normal_form import Factor, Product, labels_in, own_labels
from mathflow.compile.optimize.algebra.normalising import Normaliser
from mathflow.compile.optimize.algebra.structure import (
    Matrix,
    chain_of,
    connected,
    properties,
    signed_terms,
)
from mathflow.shapes.matrices import Property

_WOODBURY = Note("woodbury", "a smaller system solved, by Woodbury's identity")
_PUSHED = Note("pushed_through", "a smaller system solved, by the push-through identity")
_LEMMA = Note("woodbury", "a smaller determinant taken, by the determinant lemma")


def _low_ranks(matrix: Factor, normaliser: Normaliser) -> Iterator[tuple[Factor, Property]]:
    """Yield each reading of `matrix[0, 1]` as `D + U Vᵀ`, with the properties of `U Vᵀ`."""
    if not (normaliser.is_real and isinstance(matrix.form, f.Sum) and len(matrix.labels) == 2):
        return
    forms, terms = normaliser.forms, list(signed_terms(matrix))
    updates = [x for x in terms if Property.DIAGONAL not in properties(Matrix(x[0], 0, 1))]
    if len(updates) != 1 or len(terms) < 2 or not isinstance(updates[0][0].form, Product):
        return
    (update, minus), others = updates[0], [x for x in terms if x is not updates[0]]
    base = forms.sum([x for x, _ in others], [negated for _, negated in others], factored=True)
    diagonal = normaliser.diagonal_of(Matrix(base, 0, 1))
    if diagonal is None or sorted(update.labels) != [0, 1]:
        return
    factors = [*forms.opened(update), *[normaliser.minus_one] * minus]
    known = Property.NONE if minus else properties(Matrix(update, 0, 1))
    # Each summed label at which the product falls in two is a rank. An outer product has none.
    for cut in [*(label for label in labels_in(factors) if label > 1), -1]:
        right = connected(factors, 1, [cut])
        left = [x for x in factors if not any(x is y for y in right)]
        if 0 not in labels_in(right) and (
            cut < 0 or cut in labels_in(left).keys() & labels_in(right)
        ):
            u = forms.product(left, [0, cut]).renamed({cut: 1})
            v = forms.product(right, [1, cut]).renamed({1: 0, cut: 1})
            yield forms.low_rank(diagonal, u, v), known


@rewrite(f.LowRank)
def _prepared(form: f.LowRank, _: Normaliser) -> Iterator[Derivation]:
    yield Derivation(steps.PrepareLowRank(), (form.diagonal, form.left, form.right))


@rewrite(Product)
def _woodbury(form: Product, normaliser: Normaliser) -> Iterator[Derivation]:
    """`inv(D + U Vᵀ) B`, by the inverse of `I + Vᵀ inv(D) U`. For `B = U`, it pushes through."""
    for inverse, system, rest in systems(form):
        assert isinstance(inverse.form, f.Inverse)
        for low_rank, _ in _low_ranks(inverse.form.matrix, normaliser):
            assert isinstance(low_rank.form, f.LowRank)
            side = normaliser.forms.product(rest, {*own_labels(form), system.summed})
            flipped = system.free == inverse.labels[1]
            adjoints = (False, True) if inverse.form.symmetry else (flipped,)
            yield Derivation(steps.Woodbury(system, adjoints[0]), (low_rank, side), _WOODBURY)
            as_factor = side.renamed({system.summed: 0, 1 - system.free: 1})
            for adjoint in adjoints if len(side.labels) == 2 else ():
                if as_factor == (low_rank.form.right if adjoint else low_rank.form.left):
                    yield Derivation(steps.PushThrough(system.free, adjoint), (low_rank,), _PUSHED)


@rewrite(f.Inverse)
def _woodbury_inverse(form: f.Inverse, normaliser: Normaliser) -> Iterator[Derivation]:
    is_written = form in normaliser.written_inverses
    for low_rank, _ in _low_ranks(form.matrix, normaliser) if is_written else ():
        if ones := normaliser.ones(form.axes[0], 1):
            eye = normaliser.forms.identity(form.axes[0], None, (2, 1))
            side = normaliser.forms.product([ones, eye], (2, 1))
            step = steps.Woodbury(steps.System((), 0, 2), adjoint=False)
            yield Derivation(step, (low_rank, side), _WOODBURY)


@rewrite(f.Determinant)
def _determinant_lemma(form: f.Determinant, normaliser: Normaliser) -> Iterator[Derivation]:
    for low_rank, update in _low_ranks(normaliser.forms.untransposed(form.matrix), normaliser):
        if form.part != "logdet" or Property.SEMIDEFINITE in update:
            yield Derivation(steps.Determine(form.part, "low_rank", ()), (low_rank,), _LEMMA)


def _information_form(inverse: Factor, normaliser: Normaliser) -> tuple[Factor, ...] | None:
    """Match `inv(inv(B) + Hᵀ inv(R) H)`, and return `B`, `H[0, 1]` and `inv(R)`."""
    assert isinstance(inverse.form, f.Inverse)
    matrix = inverse.form.matrix
    if not (normaliser.is_real and len(matrix.labels) == 2 and inverse.form.symmetry):
        return None
    terms = sorted(signed_terms(matrix), key=lambda x: isinstance(x[0].form, Product))
    match terms:
        case [(Factor(f.Inverse(matrix=prior)), False), (Factor(Product()) as update, False)]:
            chain = chain_of(normaliser.forms.opened(update), 0, 1, (0, 1))
        case _:
            return None
    if chain is None or chain.weights or len(chain.links) != 3:
        return None
    middle, last = chain.links[1:]
    if not isinstance(precision := middle.factor.form, f.Inverse):
        return None
    # The written form fails if either is singular, and this one would not.
    if not all(Property.DEFINITE in properties(Matrix(x, 0, 1)) for x in (prior, precision.matrix)):
        return None
    return prior, last.factor.renamed({last.row: 0}), f.whole(precision)


@rewrite(Product)
def _gain(form: Product, normaliser: Normaliser) -> Iterator[Derivation]:
    """`inv(inv(B) + Hᵀ inv(R) H) Hᵀ inv(R) = B Hᵀ inv(R + H B Hᵀ)`."""
    out = own_labels(form)
    for inverse, system, rest in systems(form):
        if (found := _information_form(inverse, normaliser)) is None:
            continue
        prior, h, precision = found
        assert isinstance(precision.form, f.Inverse)
        # Follow the labels through `Hᵀ` and `inv(R)`, which nothing else may touch.
        at, remaining = system.summed, rest
        for wanted in h, precision:
            following = [x for x in remaining if at in x.labels]
            others = [label for x in following for label in x.labels if label != at]
            if len(following) != 1 or len(others) != 1 or at in out:
                break
            if following[0].oriented() != wanted.renamed({1: at, 0: others[0]}).oriented():
                break
            at, remaining = others[0], [x for x in remaining if x is not following[0]]
        else:
            if (at in out) == bool(remaining) or (remaining and at not in labels_in(remaining)):
                continue
            sides = [normaliser.forms.product(remaining, [*out, at])] if remaining else []
            operands = (prior, h.renamed({0: at, 1: system.free}), precision.form.matrix, *sides)
            yield Derivation(steps.Gain(system.free, at), operands, _PUSHED)
