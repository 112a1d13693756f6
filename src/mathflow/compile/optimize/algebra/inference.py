"""Infers the properties of the matrices in a block, from how they are computed."""

from collections.abc import Hashable, Mapping, Sequence

from mathflow import ops
from mathflow.compile.optimize import dataflow
from mathflow.compile.optimize.algebra import normal_form as f
from mathflow.compile.optimize.algebra import structure
from mathflow.compile.optimize.algebra.formula import Formula, is_number, is_same, shape_of
from mathflow.compile.optimize.algebra.normal_form import Factor
from mathflow.compile.optimize.algebra.structure import ANY_SIGN, NOT_NEGATIVE, POSITIVE, Matrix
from mathflow.compile.optimize.dataflow import Value, data_of
from mathflow.ops.rules.unary import Unary
from mathflow.shapes.matrices import Property

# A longer product counts as a leaf, which keeps the time in step with the code.
_MOST_FACTORS = 16
_MOST_DEPTH = 32
_EVEN = {"tf.abs", "operator.abs", "tf.square", "tf.cos", "tf.cosh"}
_SIGNS = {
    **dict.fromkeys(["tf.abs", "operator.abs", "tf.square", "tf.nn.relu"], NOT_NEGATIVE),
    **dict.fromkeys(["tf.exp", "tf.nn.softplus", "tf.sigmoid", "tf.cosh"], POSITIVE),
}
_PRODUCTS = {"operator.mul", "tf.multiply"}
_POWERS = {"operator.pow", "tf.pow"}
_WITH_A_NUMBER = {*_POWERS, "tf.maximum", "tf.minimum"}


def is_elementwise(op: str | None) -> bool:
    rule = ops.find(op) if op else None
    return rule is not None and (isinstance(rule.infer, Unary) or op in _WITH_A_NUMBER)


def is_square(value: Value) -> bool:
    shape = shape_of(value)
    return len(shape) > 1 and is_same(shape[-1], shape[-2]) and shape[-1] != 1


class Inference:
    """`formulas` holds those of the block's values as they were written.

    Using a property changes the gradient at that matrix, though not at what it is computed from.
    So where the model is `taped`, a value that a tape may be handed has none.
    """

    def __init__(self, formulas: Mapping[Value, Formula], taped: bool) -> None:
        self._formulas, self._taped = formulas, taped
        self._forms = f.Forms(self._of_leaf)
        self._read: dict[Value, Factor] = {}
        self._depths: dict[Value, int] = {}

    def of(self, value: Value) -> Property:
        """Return the properties of a square matrix, or the signs of a vector or a number."""
        rank = sum(axis != 1 for axis in shape_of(value))
        if rank > 1 and not is_square(value):
            return Property.NONE
        for each in dataflow.ordered([value], self._read.__contains__, self._operands):
            depths = map(self._depths.__getitem__, self._operands(each))
            self._depths[each] = 1 + max(depths, default=0)
            form = self._form(each) if self._depths[each] < _MOST_DEPTH else None
            if form is None or len(self._forms.opened(form)) > _MOST_FACTORS:
                form, self._depths[each] = self._forms.leaf(each), 0
            self._read[each] = form
        if rank < 2:
            return structure.signs(self._read[value].form)
        last = len(value.shape) - 1
        return structure.properties(Matrix(self._read[value], last - 1, last))

    def _operands(self, value: Value) -> Sequence[Value]:
        if formula := self._formulas.get(value):
            return [operand.value for operand in formula.operands]
        return value.operands if is_elementwise(value.op) or value.op in _PRODUCTS else ()

    def _is_hidden(self, value: Value) -> bool:
        return self._taped and value.escapes

    def _of_leaf(self, value: Value) -> Property:
        if is_number(value):
            number = data_of(value)
            return POSITIVE if isinstance(number, int | float) and number > 0 else ANY_SIGN
        if not is_square(value):
            return value.properties if len(shape_of(value)) < 2 else Property.NONE
        if self._is_hidden(value):
            return value.properties
        if value.op == "tf.linalg.cholesky":
            return Property.LOWER
        if value.op == "tf.linalg.band_part" and (given := dataflow.arguments(value)):
            sides = {"num_upper": Property.LOWER, "num_lower": Property.UPPER}
            found = [known for name, known in sides.items() if data_of(given[name]) == 0]
            return Property(sum(known.value for known in found)).implied()
        return value.properties

    def _form(self, value: Value) -> Factor | None:
        if value.type is None or value.type.dtype.kind == "complex" or self._is_hidden(value):
            return None
        formula = self._formulas.get(value)
        if formula is None:
            return self._elementwise(value)
        is_ones = not (formula.operands or formula.identity)
        if formula.kind not in ("product", "sum") or formula.mean or is_ones:
            return None
        forms, factors = self._forms, []
        for operand in formula.operands:
            factor = self._read[operand.value].renamed(dict(enumerate(operand.labels)))
            if operand.role == "inverted":
                labels = tuple(x for x in operand.labels if x in factor.labels)
                factor = forms.inverse(factor, labels)
            factors.append(forms.reciprocal(factor) if operand.role == "divisor" else factor)
        negated = [operand.role == "negated" for operand in formula.operands]
        if formula.kind == "sum" or any(negated):
            return forms.sum(factors, negated, factored=False)
        if formula.identity:
            factors.append(forms.identity(value.shape[-1], None, formula.identity))
        return forms.product(factors, range(len(value.shape)))

    def _elementwise(self, value: Value) -> Factor | None:
        op = value.op or ""
        if not value.operands or value.operands[0].type != value.type:
            return None
        x, *others = value.operands
        if op in _PRODUCTS and others == [x]:
            op, others = "tf.square", []
        if not is_elementwise(op) or any(map(shape_of, others)):
            return None
        if not all(other.type or is_number(other) for other in others):
            return None
        if op in _POWERS and data_of(others[0]) == 2:
            op, others = "tf.square", []
        function: Hashable = op, *(data_of(other) for other in others)
        signs = _SIGNS.get(op, ANY_SIGN)
        return self._forms.elementwise(function, self._read[x], signs, even=op in _EVEN)
