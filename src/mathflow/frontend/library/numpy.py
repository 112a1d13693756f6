"""The NumPy functions with which constants and initial weights are made."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mathflow.frontend import arrays, containers, tensors
from mathflow.frontend.library import implements, standard
from mathflow.frontend.values import Invocation, Method, Special, Value, known_int
from mathflow.ops.values import Scalar, Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size, ceil_divide, maximum
from mathflow.shapes.tensor import Batch, Shape, Tensor, as_shape

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator

_TO_FLOAT = (
    "sqrt exp log log2 log10 log1p expm1 sin cos tan tanh sinh cosh arcsin arccos arctan floor ceil"
)
_UNCHANGED = (
    "abs absolute square sign negative copy round clip tril triu flip roll sort ascontiguousarray"
)
_OPERATORS = {
    **dict.fromkeys(("add", "subtract", "multiply", "power", "maximum", "minimum"), "add"),
    **dict.fromkeys(("dot", "matmul"), "matmul"),
    "divide": "truediv",
}
# Those that TensorFlow's rules describe, with the same arguments.
_AS_IN_TENSORFLOW = {
    "concatenate": "tf.concat",
    "stack": "tf.stack",
    "expand_dims": "tf.expand_dims",
    "squeeze": "tf.squeeze",
    "repeat": "tf.repeat",
    "broadcast_to": "tf.broadcast_to",
    "tile": "tf.tile",
    "sum": "tf.reduce_sum",
    "mean": "tf.reduce_sum",
    "std": "tf.reduce_sum",
    "var": "tf.reduce_sum",
    "max": "tf.reduce_max",
    "min": "tf.reduce_min",
    "reshape": "tf.reshape",
    "transpose": "tf.transpose",
}
# For each distribution, how many parameters come before `size`.
_DISTRIBUTIONS = {
    **dict.fromkeys(("random", "standard_normal", "random_sample"), 0),
    **dict.fromkeys(("exponential", "poisson"), 1),
    **dict.fromkeys(("normal", "uniform", "integers", "randint", "gamma", "beta", "binomial"), 2),
}


def _shape(ev: Evaluator, sizes: Value, call: Invocation) -> Shape:
    held = (sizes,) if isinstance(sizes, int | Size) else containers.spread(ev, sizes, call.node)
    if not isinstance(held, tuple):
        return (Batch(),)
    ev.pin(*held)
    return as_shape(s if isinstance(s, int | Size | Batch) else Size.fresh() for s in held)


@implements("numpy.array", "numpy.asarray", "array.astype")
def _array(
    ev: Evaluator, call: Invocation, data: Value, dtype: Value = None, **options: Value
) -> Value:
    if isinstance(data, Tensor) and data.form != "numpy" and ev.traced:
        return ev.unsupported(
            call.node, "NumPy cannot read a tensor in a model", "use TensorFlow's ops"
        )
    found = arrays.as_array(ev, data, call.node)
    if found is None:
        known = isinstance(data, Unknown) and dtype is not None
        return (
            arrays.array(arrays.dtype_of(dtype, dtypes.ANY), (Batch(),))
            if known
            else NotImplemented
        )
    wanted = arrays.dtype_of(dtype, found.dtype)
    return replace(found, dtype=wanted, contents=found.contents if wanted.kind == "int" else None)


@implements("numpy.zeros", "numpy.ones", "numpy.empty")
def _filled(ev: Evaluator, call: Invocation, shape: Value, dtype: Value = None) -> Value:
    return arrays.array(arrays.dtype_of(dtype, dtypes.FLOAT64), _shape(ev, shape, call))


@implements("numpy.full")
def _full(
    ev: Evaluator, call: Invocation, shape: Value, fill_value: Value, dtype: Value = None
) -> Value:
    fill = arrays.as_array(ev, fill_value, call.node)
    return arrays.array(
        arrays.dtype_of(dtype, fill.dtype if fill else dtypes.ANY), _shape(ev, shape, call)
    )


@implements("numpy.zeros_like", "numpy.ones_like")
def _like(ev: Evaluator, call: Invocation, a: Value, dtype: Value = None) -> Value:
    found = arrays.as_array(ev, a, call.node)
    return (
        arrays.array(arrays.dtype_of(dtype, found.dtype), found.shape) if found else NotImplemented
    )


@implements("numpy.eye", "numpy.identity", "numpy.tri")
def _eye(
    ev: Evaluator,
    call: Invocation,
    rows: Value,
    columns: Value = None,
    /,
    k: Value = 0,
    dtype: Value = None,
) -> Value:
    return _filled(ev, call, (rows, rows if columns is None else columns), dtype)


@implements("numpy.arange")
def _arange(
    ev: Evaluator, call: Invocation, first: Value, /, *rest: Value, dtype: Value = None
) -> Value:
    bounds = [0, first, 1] if not rest else [first, *rest, 1][:3]
    ev.pin(*bounds)
    start, stop, step = bounds
    whole = not any(isinstance(bound, float | Scalar) for bound in bounds)
    count = Size.fresh()
    if (
        isinstance(start, int | Size)
        and isinstance(stop, int | Size)
        and (known_int(step) or 0) > 0
    ):
        count = maximum(ceil_divide(Size.of(stop) - start, known_int(step) or 1), 0)
    elif (
        isinstance(start, int | float)
        and isinstance(stop, int | float)
        and isinstance(step, int | float)
        and step
    ):
        count = Size.of(max(math.ceil((stop - start) / step), 0)).loosened()
    return arrays.array(arrays.dtype_of(dtype, dtypes.INT64 if whole else dtypes.FLOAT64), (count,))


@implements("numpy.linspace", "numpy.logspace", "numpy.geomspace")
def _linspace(
    ev: Evaluator,
    call: Invocation,
    start: Value,
    stop: Value,
    num: Value = 50,
    *,
    endpoint: Value = True,
    dtype: Value = None,
) -> Value:
    scalars = all(isinstance(end, int | float | Size | Scalar) for end in (start, stop))
    return _filled(ev, call, (num,), dtype) if scalars else NotImplemented


@implements("numpy.prod")
def _product(ev: Evaluator, call: Invocation, factors: Value, /) -> Value:
    return NotImplemented if isinstance(factors, Tensor) else standard.product(ev, call, factors)


@implements("numpy.outer")
def _outer(ev: Evaluator, call: Invocation, a: Value, b: Value) -> Value:
    x, y = (arrays.as_array(ev, side, call.node) for side in (a, b))
    return (
        arrays.array(arrays.promote([x.dtype, y.dtype]), (x.count, y.count))
        if x and y
        else NotImplemented
    )


@implements("numpy.diag")
def _diag(ev: Evaluator, call: Invocation, v: Value) -> Value:
    found = arrays.as_array(ev, v, call.node)
    return (
        arrays.array(found.dtype, found.shape * 2) if found and found.rank == 1 else NotImplemented
    )


@implements("numpy.*", "array.*")
def _function(ev: Evaluator, call: Invocation, path: str) -> Value:
    name = path.partition(".")[2]
    if not call.args or call.unspread or {"dtype", "out"} & call.kwargs.keys():
        return NotImplemented
    if ev.traced and containers.holds_tensors(call.args[0]):
        return ev.unsupported(
            call.node, f"`np.{name}` cannot read a tensor in a model", "use TensorFlow's ops"
        )
    if name in _OPERATORS and len(call.args) == 2:
        return arrays.arithmetic(ev, _OPERATORS[name], call)
    if name in _AS_IN_TENSORFLOW:
        return _by_rule(ev, call, name)
    if (found := arrays.as_array(ev, call.args[0], call.node)) is None:
        return NotImplemented
    if name in _TO_FLOAT.split():
        return arrays.array(arrays.floating(found.dtype), found.shape)
    if name in ("flatten", "ravel") or (name in ("cumsum", "cumprod") and found.rank == 1):
        return arrays.array(found.dtype, (found.count,))
    return arrays.array(found.dtype, found.shape) if name in _UNCHANGED.split() else NotImplemented


def _by_rule(ev: Evaluator, call: Invocation, name: str) -> Value:
    first, *rest = call.args
    if name in ("reshape", "transpose") and rest and isinstance(rest[0], int | Size):
        rest = [tuple(rest)]
    kwargs = {"axis": 0, **call.kwargs} if name == "concatenate" and not rest else call.kwargs
    joins = name in ("concatenate", "stack")
    operands = [
        arrays.as_array(ev, v, call.node) for v in (containers.parts(first) if joins else [first])
    ]
    known = [operand for operand in operands if operand]
    if not known or len(known) < len(operands):
        return NotImplemented
    stand_ins = tuple(operand.with_dtype(dtypes.FLOAT32) for operand in known)
    with ev.quietly():
        result = tensors.apply_named(
            ev,
            _AS_IN_TENSORFLOW[name],
            call.passing(stand_ins if joins else stand_ins[0], *rest, **kwargs),
        )
    dtype = arrays.promote([operand.dtype for operand in known])
    if name in ("mean", "std", "var"):
        dtype = arrays.floating(dtype)
    elif name == "sum" and dtype.kind in ("int", "bool"):
        dtype = dtypes.INT64
    return arrays.array(dtype, result.shape) if isinstance(result, Tensor) else NotImplemented


@dataclass(frozen=True)
class Generator(Special):
    def attribute(self, ev: Evaluator, name: str) -> Value:
        return Method(_draw, name)


@implements("numpy.random.default_rng", "numpy.random.RandomState", "numpy.random.Generator")
def _generator(ev: Evaluator, call: Invocation, seed: Value = None) -> Value:
    return Generator()


@implements("numpy.random.*")
def _random(ev: Evaluator, call: Invocation, path: str) -> Value:
    return _draw(ev, call, path.rpartition(".")[2], *call.args, **call.kwargs)


def _draw(ev: Evaluator, call: Invocation, name: str, /, *args: Value, **kwargs: Value) -> Value:
    if name in ("rand", "randn"):
        return arrays.array(dtypes.FLOAT64, _shape(ev, args, call))
    if name not in _DISTRIBUTIONS:
        return ev.unknown(call.node, f"NumPy's `{name}` is not followed")
    size = kwargs.get("size", next(iter(args[_DISTRIBUTIONS[name] :]), None))
    counts = name in ("integers", "randint", "poisson", "binomial")
    dtype = arrays.dtype_of(kwargs.get("dtype"), dtypes.INT64 if counts else dtypes.FLOAT64)
    if size is not None:
        return arrays.array(dtype, _shape(ev, size, call))
    if all(isinstance(v, int | float | Size | Scalar) for v in (*args, *kwargs.values())):
        return Size.fresh() if counts else Scalar("float")
    return arrays.array(dtype, (Batch(),))
