"""Rewrites of one op that always win. Each returns what the op becomes, or None."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from mathflow.graph import nodes
from mathflow.optimize import values
from mathflow.optimize.values import Value, data_of

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["operator.add", "tf.add"], operator.add),
    **dict.fromkeys(["operator.sub", "tf.subtract"], operator.sub),
    **dict.fromkeys(["operator.mul", "tf.multiply"], operator.mul),
    **dict.fromkeys(["operator.truediv", "tf.divide"], operator.truediv),
    **dict.fromkeys(["operator.neg", "tf.negative"], operator.neg),
    **dict.fromkeys(["operator.matmul", "tf.matmul"], operator.matmul),
}
_FOLDED_DTYPES = ("float32", "float64", "int32", "int64")


def fold(results: list[Value]) -> bool:
    """Apply the rewrites to all that the results need, and tell whether any applied."""
    changed = False
    for value in values.ordered(results):
        for rewrite, note in _REWRITES:
            if value.op and value.type and (simpler := rewrite(value)):
                value.become(simpler, note)
                changed = True
    return changed


def _transposed(value: Value, result: Value) -> Value | None:
    """Return the matrix of which a value is the plain transpose, if `result` may use it instead."""
    if value.op not in ("tf.transpose", "tf.linalg.matrix_transpose") or value.anchored:
        return None
    matrix, *options = (values.arguments(value) or {"": value}).items()
    found, wanted = matrix[1].type, result.type
    if not (found and wanted and found.dtype == wanted.dtype and found.form != "sparse"):
        return None
    swap = [*range(len(found.shape) - 2), len(found.shape) - 1, len(found.shape) - 2]
    match [(key, data_of(option)) for key, option in options]:
        case [] if value.op != "tf.transpose" or found.rank == 2:
            return matrix[1]
        case [("perm", list() | tuple() as perm)] if found.rank and list(perm) == swap:
            return matrix[1]
    return None


def _transposes_into_product(value: Value) -> Value | None:
    """`transpose(a) @ b` is `matmul(a, b, transpose_a=True)`, which copies nothing."""
    if value.op not in ("operator.matmul", "tf.matmul"):
        return None
    given = values.arguments(value) or {}
    flags = {side: data_of(given.pop(f"transpose_{side}", values.literal(False))) for side in "ab"}
    if given.keys() != {"a", "b"} or not all(isinstance(flag, bool) for flag in flags.values()):
        return None
    if any(x.type is None or x.type.form not in ("tensor", "variable") for x in given.values()):
        return None
    matrices = {side: _transposed(given[side], value) for side in "ab"}
    if not any(matrices.values()):
        return None
    flipped = [side for side in "ab" if flags[side] != bool(matrices[side])]
    options = {f"transpose_{side}": values.literal(True) for side in flipped}
    return values.op("tf.matmul", value.type, *(matrices[x] or given[x] for x in "ab"), **options)


def _double_transpose(value: Value) -> Value | None:
    """`transpose(transpose(a))` is `a`, though as a new tensor, since `a` may be a variable."""
    inner = _transposed(values.copy(value), value)
    matrix = inner and _transposed(inner, value)
    return matrix and values.op("tf.identity", value.type, matrix)


def _constants(value: Value) -> Value | None:
    """Arithmetic on constants is a constant, unless that would be larger or not finite."""
    assert value.type is not None and isinstance(value.node, nodes.Op)
    dtype, function = value.type.dtype, _ARITHMETIC.get(value.op or "")
    if function is None or dtype.name not in _FOLDED_DTYPES or value.node.kwargs:
        return None
    constants = [x.node for x in value.operands if isinstance(x.node, nodes.Constant)]
    numbers = [x.node for x in value.operands if type(data_of(x)) in (int, float)]
    if len(constants) + len(numbers) < len(value.operands) or len(value.operands) > 2:
        return None
    if not constants or any(x.anchored for x in value.operands):
        return None
    if any(constant.type.dtype != dtype for constant in constants):
        return None
    try:
        with np.errstate(all="raise"):
            arrays = [np.array(getattr(x.node, "value", None), dtype.name) for x in value.operands]
            result = np.asarray(function(*arrays))
    except (ArithmeticError, ValueError):
        return None
    if not 0 < result.size <= sum(array.size for array in arrays) or not np.isfinite(result).all():
        return None
    if dtype.name == "float32":
        # The shortest digits that give the same float32 read better than those of its float64.
        result = result.astype(str).astype(np.float64)
    return Value(nodes.Constant(result.tolist(), value.type))


_REWRITES: list[tuple[Callable[[Value], Value | None], str]] = [
    (_double_transpose, "Rewritten: two transposes cancel."),
    (_transposes_into_product, "Rewritten: a transpose is folded into the product."),
    (_constants, "Rewritten: constants are folded."),
]
