"""The arithmetic operations of one op or layer: the leading term, with a multiply-add as two.

An elementwise function counts as one for each element, and moving data as none.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mathflow import ops
from mathflow.check.state.work import RanLayer, RanOp
from mathflow.ops import layers, literals
from mathflow.ops.values import Problem, UnknownResult
from mathflow.shapes import einsum
from mathflow.shapes.size import Size, product
from mathflow.shapes.solver import Solver
from mathflow.shapes.tensor import Axis, Shape, Tensor, count_of, take_last

_NONE = Size.of(0)
# Families of rules, by the name of their module.
_MOVING = (
    "blocks creation diagonals gathering indexing joining measures passing reshaping strings tiling"
)
_FOR_EACH_RESULT = "binary combining elementwise keras_activations merging sampling unary"
_FOR_EACH_INPUT = (
    "cross_entropies keras_losses losses network normalization pooling reductions segments"
)
# Thirds of n**3, for an n by n matrix.
_FACTORIZATIONS = {"cholesky": 1, "logdet": 1, "det": 2, "slogdet": 2, "lu": 2, "inv": 6}
# Thirds of n**3 to factor the matrix, and n**2 for each column on the right.
_SOLVERS = {"solve": (2, 2), "cholesky_solve": (0, 2), "triangular_solve": (0, 1)}


class _Uncounted(Exception):
    """The types do not tell the count."""


def of_op(op: RanOp) -> Size | None:
    rule, title = ops.find(op.name), op.name.rpartition(".")[2]
    assert rule is not None
    try:
        if title in _SPECIAL:
            return _SPECIAL[title](op)
        if rule.family == "convolutions":
            return _convolution(op)
        return _by_family(rule.family, tuple(op.arguments.values()), op.result)
    except _Uncounted:
        return None


def of_layer(call: RanLayer) -> Size | None:
    layer = call.built
    kernels = {key: w for key, w in layer.weights.items() if key.endswith("kernel")}
    family = layers.all_rules()[layer.name].infer.__module__.rpartition(".")[2]
    try:
        if layer.title in ("MultiHeadAttention", "GroupQueryAttention"):
            return _attention(call, kernels)
        if layer.title == "Embedding":
            return _NONE
        if layer.title.startswith(("ConvLSTM", "SpectralNormalization")):
            raise _Uncounted
        if kernels and layer.title != "EinsumDense":
            # Each kernel is applied once at each position.
            sliding = family == "sliding" and "Transpose" not in layer.title
            positions = _first(call.result if sliding else call.inputs)
            channels = 1 if layer.config.get("data_format") == "channels_first" else -1
            per_position = sum((kernel.count for kernel in kernels.values()), _NONE)
            return 2 * per_position * _without(positions.shape, channels)
        return _by_family("pooling" if family == "sliding" else family, call.inputs, call.result)
    except _Uncounted:
        return None


def _by_family(family: str, inputs: object, result: object) -> Size:
    if family in _MOVING.split():
        return _NONE
    if family in _FOR_EACH_RESULT.split():
        return sum((tensor.count for tensor in _tensors(result)), _NONE)
    if family in _FOR_EACH_INPUT.split():
        return _first(inputs).count
    raise _Uncounted


def _tensors(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)


def _first(value: object) -> Tensor:
    if (tensor := next(_tensors(value), None)) is None:
        raise _Uncounted
    return tensor


def _shape(value: object) -> Shape:
    try:
        return (value if isinstance(value, Tensor) else literals.describe(value, Solver())).shape
    except (UnknownResult, Problem):
        raise _Uncounted from None


def _last(shape: Shape, count: int) -> tuple[Shape, tuple[Size, ...]]:
    if (split := take_last(shape, count)) is None:
        raise _Uncounted
    return split


def _without(shape: Shape, axis: int) -> Size:
    return count_of(_last(shape, 1)[0] if axis == -1 else shape[:axis] + shape[axis + 1 :])


def _product(op: RanOp) -> Size:
    flipped = True in (op.arguments.get("transpose_a"), op.arguments.get("adjoint_a"))
    inner = _last(_shape(op.arguments["a"]), 2)[1][0 if flipped else 1]
    return 2 * inner * _first(op.result).count


def _tensordot(op: RanOp) -> Size:
    shape, axes = _shape(op.arguments["a"]), op.arguments["axes"]
    if isinstance(axes, int):
        return 2 * product(_last(shape, axes)[1]) * _first(op.result).count
    own = axes[0] if isinstance(axes, list | tuple) else None
    summed: Sequence[Any] = own if isinstance(own, list | tuple) else [own]
    if not all(isinstance(axis, int) and -len(shape) <= axis < len(shape) for axis in summed):
        raise _Uncounted
    return 2 * count_of(shape[axis] for axis in summed) * _first(op.result).count


def _einsum(op: RanOp) -> Size:
    text, operands = op.arguments["equation"], op.arguments["inputs"]
    # With more than two operands, the count depends on the order that TensorFlow picks.
    if not isinstance(text, str) or not isinstance(operands, tuple) or len(operands) > 2:
        raise _Uncounted
    equation, summed = einsum.parse(text), dict[str, Axis]()
    for term, shape in zip(equation.inputs, map(_shape, operands), strict=True):
        cut = term.index(einsum.ELLIPSIS) if einsum.ELLIPSIS in term else len(term)
        labelled = [*zip(term[:cut], shape, strict=False)]
        labelled += zip(reversed(term[cut + 1 :]), reversed(shape), strict=False)
        summed |= {label: size for label, size in labelled if label not in equation.output}
    if not summed:
        return (len(operands) - 1) * _first(op.result).count
    return len(operands) * count_of(summed.values()) * _first(op.result).count


def _convolution(op: RanOp) -> Size:
    kernels = [
        value for name, value in op.arguments.items() if name.endswith(("filter", "filters"))
    ]
    if not kernels or "backprop" in op.name:
        raise _Uncounted
    source = next(iter(op.arguments.values())) if "transpose" in op.name else op.result
    channels = 1 if str(op.arguments.get("data_format")).startswith("NC") else -1
    per_position = sum((count_of(_shape(kernel)) for kernel in kernels), _NONE)
    return 2 * per_position * _without(_shape(source), channels)


def _factorization(op: RanOp) -> Size:
    matrices = _shape(next(iter(op.arguments.values())))
    thirds = _FACTORIZATIONS[op.name.rpartition(".")[2]]
    return thirds * count_of(matrices) * _last(matrices, 1)[1][0] // 3


def _solution(op: RanOp) -> Size:
    matrices = _shape(next(iter(op.arguments.values())))
    thirds, sweeps = _SOLVERS[op.name.rpartition(".")[2]]
    (order,) = _last(matrices, 1)[1]
    return thirds * count_of(matrices) * order // 3 + sweeps * order * _first(op.result).count


def _attention(call: RanLayer, kernels: dict[str, Tensor]) -> Size:
    query, value, *_ = *_tensors(call.inputs), None, None
    if query is None or value is None or len(kernels) != 4 or (query.rank, value.rank) != (3, 3):
        raise _Uncounted
    queries, sources = _without(query.shape, -1), _without(value.shape, -1)
    on_query, on_key, on_value, on_output = (
        kernels[f"{name}_dense.kernel"] for name in ("query", "key", "value", "output")
    )
    projections = queries * (on_query.count + on_output.count)
    projections += sources * (on_key.count + on_value.count)
    widths = count_of(on_query.shape[1:]) + count_of(on_output.shape[:2])
    return 2 * (projections + queries * count_of(value.shape[1:2]) * widths)


_SPECIAL: dict[str, Callable[[RanOp], Size]] = {
    "matmul": _product,
    "matvec": _product,
    "tensordot": _tensordot,
    "einsum": _einsum,
    "norm": lambda op: 2 * _first(tuple(op.arguments.values())).count,
    **dict.fromkeys(("cast", "embedding_lookup"), lambda op: _NONE),
    **dict.fromkeys(_FACTORIZATIONS, _factorization),
    **dict.fromkeys(_SOLVERS, _solution),
}
