"""What each op of linear algebra computes, in index notation.

An op has a meaning only where that is exact: its dtype allows reordering, its shapes are known, and
each of its broadcasts is plain from the types.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from mathflow.graph import nodes
from mathflow.optimize import values
from mathflow.optimize.values import Value, data_of
from mathflow.shapes import dtypes, einsum
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Axis, Batch, Shape

Labels: TypeAlias = tuple[int, ...]

# Narrower floats lose too much when sums are reordered. For `Float`, the generated code checks.
_DTYPES = {"float32", "float64", "complex64", "complex128", "int32", "int64", dtypes.FLOAT.name}


@dataclass(frozen=True, slots=True)
class Operand:
    """A tensor with a label for each axis, or a Python number."""

    value: Value
    labels: Labels
    role: Literal["plain", "negated", "divisor", "inverted"] = "plain"
    conjugated: bool = False


@dataclass(frozen=True, slots=True)
class Meaning:
    """Axis `i` of the result has the label `i`. In a product, all other labels are summed over."""

    kind: Literal["product", "sum", "slice"]
    operands: tuple[Operand, ...]
    # Two labels that must be equal for a term to count, as in `eye` and `diag`.
    identity: Labels = ()
    # The sum is divided by the number of its terms.
    mean: bool = False
    # For a slice, what is taken along each axis of the operand. None takes all of it.
    index: tuple[Value | None, ...] = ()

    def axes(self) -> dict[int, Axis]:
        """Return the size of each label, apart from those of size 1."""
        return {
            label: axis
            for operand in self.operands
            for label, axis in zip(operand.labels, shape_of(operand.value), strict=True)
            if axis != 1
        }


def shape_of(value: Value) -> Shape:
    return value.shape if value.type else ()


def is_number(value: Value) -> bool:
    if isinstance(value.node, nodes.Literal):
        return type(value.node.value) in (int, float)
    arithmetic = isinstance(value.node, nodes.Python) and not value.fixed
    return value.type is None and (arithmetic or getattr(value.node, "scalar", False))


def is_triangular(value: Value) -> bool:
    """A tape that is handed such a matrix would see a gradient for its upper half too."""
    return value.op == "tf.linalg.cholesky" and not value.anchored


class _Unreadable(Exception):
    """The op is used in a way that has no meaning here."""


class _Call:
    """The arguments of an op. One that its reader never asks for makes the op unreadable."""

    def __init__(self, result: Value, arguments: dict[str, Value]) -> None:
        self.result = result
        self.rank = len(result.shape)
        self.out = tuple(range(self.rank))
        self.unread = arguments

    def tensor(self, name: str | None = None) -> Value:
        """Return an operand by its name, or else the next one."""
        return self.checked(self.unread.pop(name or next(iter(self.unread))))

    def checked(self, value: Value) -> Value:
        assert self.result.type is not None
        found = value.type
        if found is None or found.dtype != self.result.type.dtype or not _is_plain(value):
            raise _Unreadable
        return value

    def tensor_or_number(self, name: str) -> Value:
        return self.unread.pop(name) if is_number(self.unread[name]) else self.tensor(name)

    def data(self, name: str, default: object = None) -> object:
        return data_of(self.unread.pop(name)) if name in self.unread else default

    def flag(self, name: str) -> bool:
        flag = self.data(name)
        _require(flag is None or isinstance(flag, bool))
        return bool(flag)

    def aligned(self, value: Value) -> Operand:
        """Return an operand whose axes line up with the last axes of the result."""
        rank = len(shape_of(value))
        _require(rank <= self.rank)
        return Operand(value, self.out[self.rank - rank :])


_Reader: TypeAlias = Callable[[_Call], Meaning]
_READERS: dict[str, _Reader] = {}


def meaning_of(value: Value) -> Meaning | None:
    reader = _READERS.get(value.op or "")
    if reader is None or value.type is None or value.type.dtype.name not in _DTYPES:
        return None
    if value.type.form == "numpy" or not _is_plain(value):
        return None
    if value.op == "tf.einsum":
        arguments: dict[str, Value] | None = {str(i): x for i, x in enumerate(value.operands)}
    else:
        arguments = values.arguments(value)
    if arguments is None:
        return None
    call = _Call(value, arguments)
    try:
        meaning = reader(call)
    except _Unreadable:
        return None
    return meaning if not call.unread and _is_exact(meaning, value.shape) else None


def _is_plain(value: Value) -> bool:
    """Tell whether a tensor is dense, with no `...` but at the front."""
    dense = value.type is not None and value.type.form not in ("sparse", "ragged")
    return dense and not any(isinstance(axis, Batch) for axis in value.shape[1:])


def _is_exact(meaning: Meaning, result: Shape) -> bool:
    """Tell whether the types alone show which axes are stretched, and that no `...` is summed."""
    found: dict[int, list[Axis]] = {}
    for operand in meaning.operands:
        shape = shape_of(operand.value)
        if len(shape) != len(operand.labels):
            return False
        for label, axis in zip(operand.labels, shape, strict=True):
            found.setdefault(label, []).append(axis)
    for label, axes in found.items():
        real = [axis for axis in axes if axis != 1]
        if label >= len(result):
            exact = len(real) in (0, len(axes)) and all(isinstance(a, Size) for a in axes)
        elif isinstance(result[label], Batch) or any(isinstance(a, Batch) for a in axes):
            exact = all(axis is result[label] for axis in axes)
        elif len(real) > 1:
            exact = all(is_same(axis, result[label]) for axis in real)
        else:
            exact = meaning.kind == "slice" or bool(real) == (result[label] != 1)
        if not exact:
            return False
    missing = [i for i, x in enumerate(result) if i not in (*found, *meaning.identity) and x != 1]
    return not (missing and meaning.operands)


def is_same(a: Axis, b: Axis) -> bool:
    """Tell whether two axes are sure to have one size."""
    return a == b and not (isinstance(a, Size) and any(symbol.varying for symbol in a.symbols))


def _require(condition: object) -> None:
    if not condition:
        raise _Unreadable


def _reads(*names: str) -> Callable[[_Reader], _Reader]:
    def register(reader: _Reader) -> _Reader:
        _READERS.update(dict.fromkeys(names, reader))
        return reader

    return register


def _product(*operands: Operand) -> Meaning:
    return Meaning("product", operands)


def _axes(value: Value, data: object) -> list[int]:
    """Return the positions in a shape of the given axes. Past a `...`, they count from the end."""
    given = data if isinstance(data, list | tuple) else [data]
    axes = [axis for axis in given if type(axis) is int]
    rank, batched = len(value.shape), value.type is not None and value.type.rank is None
    allowed = range(1 - rank, 0) if batched else range(-rank, rank)
    _require(len(axes) == len(given) and all(axis in allowed for axis in axes))
    return [axis % rank for axis in axes]


def _matrix(c: _Call, value: Value, batch: Labels, rows: int, columns: int, side: str) -> Operand:
    """Label a factor whose batch axes line up with the last of `batch`."""
    adjoint = c.flag(f"adjoint{side}")
    flipped = c.flag(f"transpose{side}") or adjoint
    _axes(value, [-2])
    _require((count := len(value.shape) - 2) <= len(batch))
    last = (columns, rows) if flipped else (rows, columns)
    return Operand(value, (*batch[len(batch) - count :], *last), conjugated=adjoint)


# Products


@_reads("operator.matmul", "tf.matmul")
def _matmul(c: _Call) -> Meaning:
    a, b = c.tensor("a"), c.tensor("b")
    _require(c.rank >= 2)
    batch, (i, j), k = c.out[:-2], c.out[-2:], c.rank
    if len(a.shape) == 2 and a.type and a.type.rank is None:
        # In `[..., k] @ [k, n]`, the rows are the last axis of the `...`.
        return _product(Operand(a, (i, k)), _matrix(c, b, (), k, j, "_b"))
    return _product(_matrix(c, a, batch, i, k, "_a"), _matrix(c, b, batch, k, j, "_b"))


@_reads("tf.linalg.matvec")
def _matvec(c: _Call) -> Meaning:
    a, b = c.tensor("a"), c.tensor("b")
    _require(1 <= len(b.shape) <= c.rank)
    batch, i, k = c.out[:-1], c.out[-1], c.rank
    vector = Operand(b, (*batch[c.rank - len(b.shape) :], k))
    return _product(_matrix(c, a, batch, i, k, "_a"), vector)


@_reads("tf.tensordot")
def _tensordot(c: _Call) -> Meaning:
    a, b, axes = c.tensor("a"), c.tensor("b"), c.data("axes")
    if type(axes) is int:
        axes = [list(range(-axes, 0)), list(range(axes))]
    if not isinstance(axes, list | tuple) or len(axes) != 2:
        raise _Unreadable
    left, right = _axes(a, axes[0]), _axes(b, axes[1])
    # TensorFlow asks only that the products of several contracted sizes be equal.
    pairs = list(zip(left, right, strict=False))
    _require(len(pairs) == 1 or all(is_same(a.shape[i], b.shape[j]) for i, j in pairs))
    _require(len(a.shape) + len(b.shape) - 2 * len(pairs) == c.rank)
    free = iter(c.out)

    def labelled(x: Value, summed: list[int]) -> Operand:
        places = range(len(x.shape))
        labels = (c.rank + summed.index(i) if i in summed else next(free) for i in places)
        return Operand(x, tuple(labels))

    return _product(labelled(a, left), labelled(b, right))


@_reads("tf.einsum")
def _einsum(c: _Call) -> Meaning:
    text = c.data("0")
    _require(isinstance(text, str) and not getattr(c.result.node, "kwargs", ()))
    equation = einsum.parse(str(text))
    tensors = [c.tensor() for _ in list(c.unread)]
    _require(len(tensors) == len(equation.inputs))
    spread = c.rank - len(equation.output) + 1 if einsum.ELLIPSIS in equation.output else 0

    def spelled(term: einsum.Term, rank: int) -> list[str]:
        run = [str(i) for i in range(rank - len(term), -1, -1)]
        return [x for letter in term for x in (run if letter == einsum.ELLIPSIS else [letter])]

    terms = [spelled(t, len(x.shape)) for t, x in zip(equation.inputs, tensors, strict=True)]
    output = spelled(equation.output, c.rank)
    order = list(dict.fromkeys([*output, *(letter for term in terms for letter in term)]))
    _require(len(output) == c.rank and sum(letter.isdigit() for letter in order) == spread)
    for term, x in zip(terms, tensors, strict=True):
        _require(not (x.type and x.type.rank is None) or (term and term[0].isdigit()))
    labels = [tuple(map(order.index, term)) for term in terms]
    return _product(*map(Operand, tensors, labels))


@_reads("tf.linalg.inv")
def _inverse(c: _Call) -> Meaning:
    _require(c.rank >= 2)
    matrix = _matrix(c, c.tensor("input"), c.out[:-2], c.rank - 2, c.rank - 1, "")
    _require(1 not in matrix.value.shape[-2:])
    return _product(replace(matrix, role="inverted"))


@_reads("tf.linalg.solve")
def _solve(c: _Call) -> Meaning:
    _require(c.rank >= 2)
    batch, (i, j), k = c.out[:-2], c.out[-2:], c.rank
    matrix = _matrix(c, c.tensor("matrix"), batch, i, k, "")
    _require(1 not in matrix.value.shape[-2:])
    return _product(replace(matrix, role="inverted"), Operand(c.tensor("rhs"), (*batch, k, j)))


@_reads("tf.eye")
def _eye(c: _Call) -> Meaning:
    _require(c.rank == 2 and is_same(*c.result.shape) and 1 not in c.result.shape)
    c.unread.clear()
    return Meaning("product", (), identity=(0, 1))


@_reads("tf.ones")
def _ones(c: _Call) -> Meaning:
    """A matrix of ones is an outer product, which is the only product with no operands."""
    _require(c.result.type and c.result.type.rank == 2 and 1 not in c.result.shape)
    c.unread.clear()
    return _product()


@_reads("tf.linalg.diag", "tf.linalg.tensor_diag")
def _diag(c: _Call) -> Meaning:
    diagonal = c.tensor("diagonal")
    _require(len(diagonal.shape) == c.rank - 1 and 1 not in c.result.shape[-2:])
    _axes(diagonal, [-1])
    return Meaning("product", (Operand(diagonal, c.out[:-1]),), identity=c.out[-2:])


# Elementwise arithmetic


@_reads("operator.mul", "tf.multiply")
def _multiply(c: _Call) -> Meaning:
    x, y = c.tensor_or_number("x"), c.tensor_or_number("y")
    # A sum of squares is never negative, and reordering it could make it so.
    _require(x is not y)
    return _product(c.aligned(x), c.aligned(y))


@_reads("operator.truediv", "tf.divide", "tf.truediv")
def _divide(c: _Call) -> Meaning:
    x, y = c.tensor_or_number("x"), c.tensor_or_number("y")
    return _product(c.aligned(x), replace(c.aligned(y), role="divisor"))


@_reads("operator.neg", "tf.negative")
def _negative(c: _Call) -> Meaning:
    return _product(Operand(c.tensor(), c.out, "negated"))


@_reads("operator.add", "tf.add")
def _add(c: _Call) -> Meaning:
    return Meaning("sum", tuple(c.aligned(c.tensor_or_number(name)) for name in "xy"))


@_reads("operator.sub", "tf.subtract")
def _subtract(c: _Call) -> Meaning:
    x, y = _add(c).operands
    return Meaning("sum", (x, replace(y, role="negated")))


# Moving, dropping and summing over axes


@_reads("tf.transpose")
def _transpose(c: _Call) -> Meaning:
    x, perm = c.tensor("a"), c.data("perm")
    _require(x.type and x.type.rank == c.rank)
    order = list(reversed(c.out)) if perm is None else _axes(x, perm)
    _require(tuple(sorted(order)) == c.out)
    return _product(Operand(x, tuple(map(order.index, c.out)), conjugated=c.flag("conjugate")))


@_reads("tf.linalg.matrix_transpose", "tf.linalg.adjoint")
def _matrix_transpose(c: _Call) -> Meaning:
    conjugated = c.flag("conjugate") or c.result.op == "tf.linalg.adjoint"
    matrix = _matrix(c, c.tensor(), c.out[:-2], c.rank - 1, c.rank - 2, "")
    return _product(replace(matrix, conjugated=conjugated))


def _without(c: _Call, x: Value, dropped: Sequence[int], keepdims: bool = False) -> Operand:
    places = range(len(x.shape))
    kept = [i for i in places if keepdims or i not in dropped]
    _require(len(kept) == c.rank)
    return Operand(x, tuple(c.rank + i if i in dropped else kept.index(i) for i in places))


@_reads("tf.reduce_sum", "tf.reduce_mean")
def _reduce(c: _Call) -> Meaning:
    x, axis, mean = c.tensor("input_tensor"), c.data("axis"), c.result.op == "tf.reduce_mean"
    # The mean of integers is rounded.
    _require(not (mean and x.type and x.type.dtype.kind == "int"))
    dropped = range(len(x.shape)) if axis is None else _axes(x, axis)
    return Meaning("product", (_without(c, x, dropped, c.flag("keepdims")),), mean=mean)


@_reads("tf.squeeze")
def _squeeze(c: _Call) -> Meaning:
    x, axis = c.tensor("input"), c.data("axis")
    dropped = _axes(x, axis)
    _require(all(x.shape[i] == 1 for i in dropped))
    return _product(_without(c, x, dropped))


@_reads("tf.reshape")
def _reshape(c: _Call) -> Meaning:
    """Only a reshape that adds and drops axes of size 1."""
    x, _ = c.tensor("tensor"), c.data("shape")
    places = [i for i, axis in enumerate(c.result.shape) if axis != 1]
    axes = [axis for axis in x.shape if axis != 1]
    _require(len(axes) == len(places) and all(isinstance(axis, Size) for axis in axes))
    _require(all(is_same(axis, c.result.shape[i]) for axis, i in zip(axes, places, strict=True)))
    labels = (c.rank + i if axis == 1 else places.pop(0) for i, axis in enumerate(x.shape))
    return _product(Operand(x, tuple(labels)))


@_reads("tf.expand_dims")
def _expand_dims(c: _Call) -> Meaning:
    x, added = c.tensor("input"), _axes(c.result, c.data("axis"))
    return _product(Operand(x, tuple(i for i in c.out if i not in added)))


@_reads("tf.linalg.trace", "tf.linalg.diag_part")
def _diagonal(c: _Call) -> Meaning:
    x = c.tensor()
    _axes(x, [-2])
    _require(is_same(*x.shape[-2:]))
    label = len(x.shape) - 2
    return _product(Operand(x, (*range(label), label, label)))


@_reads("operator.getitem")
def _getitem(c: _Call) -> Meaning:
    x, index = c.tensor(), c.unread.popitem()[1]
    is_tuple = isinstance(index.node, nodes.Sequence) and not index.node.is_list
    items = list(index.operands) if is_tuple else [index]
    if isinstance(index.node, nodes.Literal) and isinstance(index.node.value, tuple):
        items = [values.literal(item) for item in index.node.value]
    spelled = [data_of(item) for item in items]
    skipped = len(x.shape) - sum(item not in (None, ...) for item in spelled)
    _require(skipped >= 0 and spelled.count(...) <= 1)
    _require((x.type and x.type.rank is not None) or (spelled[:1] == [...] and skipped))
    at = spelled.index(...) if ... in spelled else len(items)
    items[at : at + 1] = [Value(nodes.Slice())] * skipped
    labels: list[int] = []
    taken: list[Value | None] = []
    position = 0
    for item in items:
        is_slice = isinstance(item.node, nodes.Slice)
        if data_of(item) is not None:
            _require(is_slice or _is_position(item))
            whole = is_slice and not item.operands
            if x.shape[len(labels)] == 1:
                _require(whole or data_of(item) in (0, -1))
                whole = True
            labels.append(position if is_slice else c.rank + len(labels))
            taken.append(None if whole else item)
        position += is_slice or data_of(item) is None
    _require(position == c.rank)
    operand = Operand(x, tuple(labels))
    return Meaning("slice", (operand,), index=tuple(taken)) if any(taken) else _product(operand)


def _is_position(item: Value) -> bool:
    if item.type is None:
        return is_number(item)
    return item.type.dtype.kind == "int" and not item.shape
