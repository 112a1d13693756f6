"""From the formulas of a group's ops to the normal form."""

from collections.abc import Mapping
from typing import NamedTuple

from mathflow.compile.graph import nodes
from mathflow.compile.optimize import dataflow
from mathflow.compile.optimize.algebra import normal_form as f
from mathflow.compile.optimize.algebra.formula import Formula, Operand, shape_of
from mathflow.compile.optimize.algebra.group_sizes import GroupSizes
from mathflow.compile.optimize.algebra.normal_form import Factor
from mathflow.compile.optimize.algebra.op_builder import OpBuilder
from mathflow.compile.optimize.dataflow import Value
from mathflow.shapes.tensor import Axis, Tensor


class _Cut(NamedTuple):
    """What a slice takes along one axis. `size` is None where it takes one position."""

    item: Value
    size: Axis | None

    @property
    def keeps_label(self) -> bool:
        return self.size is not None and self.size != 1


class _Uncuttable(Exception):
    """A slice reaches an inverse or an identity, which must be whole first."""


class Normaliser:
    """Normalises one group. `formulas` holds the values that may be looked into."""

    def __init__(
        self, formulas: Mapping[Value, Formula], ops: OpBuilder, sizes: GroupSizes
    ) -> None:
        self.forms = f.Forms()
        # A divisor may be 0 where an axis is empty, and then only the written order is safe.
        self.divides = False
        self.written_inverses: set[f.Form] = set()
        self._formulas = formulas
        self._dtype, self._spelled_dtype, self._table = ops.dtype, ops.spelled_dtype, ops.table
        self._sizes = sizes
        self._read: dict[Value, Factor] = {}
        self._minus_one = self.forms.given(dataflow.literal(-1))

    def read(self, value: Value) -> Factor:
        """Return the form of a value, with each axis labelled by its position."""
        if value not in self._read:
            formula = self._formulas.get(value)
            found = None if formula is None else self._form(value, formula)
            self._read[value] = found or self.forms.given(value)
        return self._read[value]

    def count(self, axis: Axis) -> Factor | None:
        """Return the size of an axis as a factor, if some input shows it."""
        size = self._sizes.exactly(axis)
        if size and not isinstance(size.node, nodes.Literal):
            size = dataflow.op("tf.cast", Tensor.of(self._dtype), size, self._spelled_dtype)
        return self.forms.given(self._table.intern(size)) if size else None

    def _form(self, value: Value, formula: Formula) -> Factor | None:
        out = range(len(value.shape))
        if formula.kind == "slice":
            return self._slice(value, formula)
        factors = [self._operand(operand) for operand in formula.operands]
        negated = [operand.role == "negated" for operand in formula.operands]
        if value.op == "tf.linalg.inv":
            self.written_inverses.add(factors[0].form)
        if formula.kind == "sum":
            return self.forms.sum(factors, negated, factored=False)
        if len(factors) == 2 and dataflow.data_of(formula.operands[0].value) == 1:
            del factors[0]
        if any(negated):
            factors.append(self._minus_one)
        if formula.identity:
            eye = None if formula.operands else self._table.intern(dataflow.copy(value))
            factors.append(self.forms.identity(value.shape[-1], eye, formula.identity))
        if not factors:
            return self._ones(value)
        if formula.mean:
            counts = [self.count(x) for label, x in formula.axes.items() if label not in out]
            if None in counts:
                return None
            factors += [self._reciprocal(count) for count in counts if count]
        return self.forms.product(factors, out)

    def _ones(self, matrix: Value) -> Factor | None:
        written = (dataflow.arguments(matrix) or {})["shape"]
        is_listed = isinstance(written.node, nodes.Sequence) and dataflow.is_spelled(written)
        vectors = []
        for label, axis in enumerate(matrix.shape):
            size = self._sizes.exactly(axis) or (written.operands[label] if is_listed else None)
            if size is None:
                return None
            shape, dtype = dataflow.sequence([size], is_list=True), self._spelled_dtype
            ones = dataflow.op("tf.ones", Tensor(self._dtype, (axis,)), shape, dtype)
            vectors.append(self.forms.given(self._table.intern(ones)).renamed({0: label}))
        return self.forms.product(vectors, (0, 1))

    def _operand(self, operand: Operand) -> Factor:
        value = operand.value
        if operand.conjugated and self._dtype.kind == "complex":
            conjugate = dataflow.op("tf.math.conj", Tensor(self._dtype, value.shape), value)
            factor = self.forms.given(self._table.intern(conjugate))
        else:
            factor = self.read(value)
        factor = factor.renamed(dict(enumerate(operand.labels)))
        if operand.role == "divisor":
            return self._reciprocal(factor)
        if operand.role == "inverted":
            return self.forms.inverse(
                factor, tuple(x for x in operand.labels if x in factor.labels)
            )
        return factor

    def _reciprocal(self, divisor: Factor) -> Factor:
        form = divisor.form
        self.divides |= not (
            isinstance(form, f.Given) and isinstance(form.value.node, nodes.Literal)
        )
        return self.forms.reciprocal(divisor)

    def _slice(self, value: Value, formula: Formula) -> Factor | None:
        """A slice of a product or a sum is the product or the sum of slices."""
        (operand,) = formula.operands
        cuts = {
            label: _Cut(item, value.shape[label] if label < len(value.shape) else None)
            for label, item in zip(operand.labels, formula.index, strict=True)
            if item is not None
        }
        try:
            return self._cut(self._operand(operand), cuts)
        except _Uncuttable:
            return None

    def _cut(self, factor: Factor, cuts: Mapping[int, _Cut]) -> Factor:
        inside = {place: cuts[x] for place, x in enumerate(factor.labels) if x in cuts}
        if not inside:
            return factor
        match form := factor.form:
            case f.Given():
                found = self._cut_given(form.value, inside)
            case f.Product():
                parts = [self._cut(part, inside) for part in form.factors]
                found = self.forms.product(parts, f.own_labels(form))
            case f.Sum():
                parts = [self._cut(term, inside) for term in form.terms]
                found = self.forms.sum(parts, form.negated, form.factored)
            case f.Reciprocal():
                found = self.forms.reciprocal(self._cut(form.divisor, inside))
            case _:
                raise _Uncuttable
        return found.renamed(dict(enumerate(factor.labels)))

    def _cut_given(self, value: Value, cuts: Mapping[int, _Cut]) -> Factor:
        places = self.forms.given(value).labels
        along = {places[label]: cut for label, cut in cuts.items()}
        axes = list(enumerate(shape_of(value)))
        items = [along[place].item if place in along else Value(nodes.Slice()) for place, _ in axes]
        if value.type and value.type.rank is None:
            items[0] = dataflow.literal(...)
        else:
            del items[max(along) + 1 :]
        sizes = [along[place].size if place in along else axis for place, axis in axes]
        type_ = Tensor(self._dtype, tuple(size for size in sizes if size is not None))
        index = dataflow.sequence(items) if len(items) > 1 else items[0]
        part = dataflow.op("operator.getitem", type_, dataflow.as_tensor(value), index)
        part = self._table.intern(part)
        self._sizes.shown_by(part)
        labels = [x for x in range(len(places)) if x not in cuts or cuts[x].keeps_label]
        return Factor(self.forms.given(part).form, tuple(labels))
