"""The NumPy functions with which constants and initial weights are made."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from mathflow import limits
from mathflow.frontend.library import array_functions, implements, standard
from mathflow.frontend.library.array_functions import NotFollowed, Operands, Outcome
from mathflow.frontend.semantics import arrays, calls, containers, tensors
from mathflow.frontend.state import joins
from mathflow.frontend.state.values import (
    Instance,
    Invocation,
    ShapeOf,
    Value,
    known_int,
)
from mathflow.ops.literals import MOST_CONTENTS, Repeated
from mathflow.ops.values import Scalar, Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size, ceil_divide, maximum
from mathflow.shapes.tensor import Batch, Shape, Tensor, as_shape, length_of

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator

_LINEAR_ALGEBRA = ("inv", "pinv", "cholesky", "det", "qr", "eigh", "eigvalsh")


def read_shape(ev: Evaluator, sizes: Value, call: Invocation) -> Shape:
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
    return arrays.array(arrays.dtype_of(dtype, dtypes.FLOAT64), read_shape(ev, shape, call))


@implements("numpy.full")
def _full(
    ev: Evaluator, call: Invocation, shape: Value, fill_value: Value, dtype: Value = None
) -> Value:
    fill = arrays.as_array(ev, fill_value, call.node)
    return arrays.array(
        arrays.dtype_of(dtype, fill.dtype if fill else dtypes.ANY), read_shape(ev, shape, call)
    )


@implements("numpy.full_like")
def _full_like(
    ev: Evaluator, call: Invocation, a: Value, fill_value: Value, dtype: Value = None
) -> Value:
    return _like(ev, call, a, dtype)


@implements("numpy.zeros_like", "numpy.ones_like", "numpy.empty_like")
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
def arange(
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
    made = arrays.array(arrays.dtype_of(dtype, dtypes.INT64 if whole else dtypes.FLOAT64), (count,))
    few = count.value is not None and count.value <= MOST_CONTENTS and made.dtype.kind == "int"
    if few and isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
        return made.with_contents(as_shape(range(start, stop, step)))
    return made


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
def _product(
    ev: Evaluator, call: Invocation, factors: Value, /, *axes: Value, **options: Value
) -> Value:
    if isinstance(factors, Tensor) or axes or options:
        return _function(ev, call, "numpy.prod")
    return standard.product(ev, call, factors)


@implements("numpy.hanning", "numpy.hamming", "numpy.blackman", "numpy.bartlett")
def _window(ev: Evaluator, call: Invocation, length: Value, /) -> Value:
    return _filled(ev, call, (length,))


@implements("numpy.fft.fftfreq")
def _frequencies(ev: Evaluator, call: Invocation, n: Value, d: Value = 1.0) -> Value:
    return _window(ev, call, n)


@implements("numpy.fft.rfftfreq")
def _real_frequencies(ev: Evaluator, call: Invocation, n: Value, d: Value = 1.0) -> Value:
    return _window(ev, call, n // 2 + 1) if isinstance(n, int | Size) else NotImplemented


@implements("numpy.interp")
def _interpolate(ev: Evaluator, call: Invocation, x: Value, xp: Value, fp: Value) -> Value:
    return _like(ev, call, x, dtypes.FLOAT64)


@implements("numpy.triu_indices", "numpy.tril_indices")
def _triangle(ev: Evaluator, call: Invocation, n: Value, k: Value = 0) -> Value:
    return (arrays.array(dtypes.INT64, (Size.fresh(),)),) * 2


@implements("numpy.flatnonzero", "numpy.unique", "numpy.bincount")
def _selection(ev: Evaluator, call: Invocation, x: Value, /, *, minlength: Value = 0) -> Value:
    return arrays.array(dtypes.ANY, (Size.fresh(),))


@implements("numpy.nonzero", "array.nonzero", "numpy.where")
def _positions(ev: Evaluator, call: Invocation, x: Value, /, *choices: Value) -> Value:
    if choices:
        return _function(ev, call, "numpy.where")
    found = arrays.as_array(ev, x, call.node)
    rank = found and found.rank
    return (arrays.array(dtypes.INT64, (Size.fresh(),)),) * rank if rank else NotImplemented


@implements("numpy.indices")
def _grid(ev: Evaluator, call: Invocation, dimensions: Value, dtype: Value = None) -> Value:
    shape = read_shape(ev, dimensions, call)
    return arrays.array(arrays.dtype_of(dtype, dtypes.INT64), (length_of(shape), *shape))


@implements("numpy.argsort")
def _order(ev: Evaluator, call: Invocation, x: Value, /, *axis: Value, **options: Value) -> Value:
    """Keep the values of a permutation's inverse, which is handed to `tf.transpose`."""
    found, result = arrays.as_array(ev, x, call.node), _function(ev, call, "numpy.argsort")
    known = (
        [known_int(entry) for entry in found.contents or ()] if found and found.rank == 1 else []
    )
    if known and set(known) == set(range(len(known))) and isinstance(result, Tensor):
        return result.with_contents(as_shape(map(known.index, range(len(known)))))
    return result


@implements("numpy.fft.fft", "numpy.fft.ifft")
def _fourier(ev: Evaluator, call: Invocation, a: Value, /, *, axis: Value = -1) -> Value:
    return _like(ev, call, a, dtypes.ANY)


@implements("numpy.cov", "numpy.corrcoef")
def _covariance(ev: Evaluator, call: Invocation, m: Value, /, *, rowvar: Value = True) -> Value:
    found = arrays.as_array(ev, m, call.node)
    if found is None or found.rank != 2 or not isinstance(rowvar, bool):
        return NotImplemented
    return arrays.array(dtypes.FLOAT64, (found.shape[0 if rowvar else 1],) * 2)


@implements("numpy.polynomial.legendre.leggauss", "numpy.polynomial.hermite.hermgauss")
def _quadrature(ev: Evaluator, call: Invocation, deg: Value) -> Value:
    return (_window(ev, call, deg),) * 2


@implements("array.item")
def _item(ev: Evaluator, call: Invocation, x: Tensor) -> Value:
    kinds: dict[str, Value] = {"float": Scalar("float"), "int": Size.fresh(signed=True)}
    return kinds.get(x.dtype.kind, NotImplemented)


@implements("array.tolist")
def _to_list(ev: Evaluator, call: Invocation, x: Tensor) -> Value:
    if x.rank != 1 or x.dtype.kind not in ("int", "float"):
        return NotImplemented
    if x.contents is not None:
        return containers.new_list(ev, containers.spread(ev, ShapeOf(x.contents), call.node) or ())
    item = Scalar("float") if x.dtype.kind == "float" else joins.varying_size(signed=True)
    count = ev.solver.value(x.count)
    few = count is not None and count <= limits.UNROLLED_ITERATIONS and isinstance(item, Scalar)
    return containers.new_list(ev, (item,) * count if count and few else Repeated(item, x.count))


@implements("numpy.linalg.*")
def _linear_algebra(ev: Evaluator, call: Invocation, path: str) -> Value:
    name = path.rpartition(".")[2]
    if name not in _LINEAR_ALGEBRA or len(call.values) != 1:
        return _function(ev, call, path)
    if (matrix := arrays.as_array(ev, call.values[0], call.node)) is None:
        return NotImplemented
    with ev.quietly():
        operand = matrix.with_dtype(arrays.floating(matrix.dtype))
        result = tensors.apply_named(ev, f"tf.linalg.{name}", call.passing(operand))
    named = isinstance(result, Instance)
    return _as_arrays(ev, tuple(containers.parts(result)) if named else result)


def _as_arrays(ev: Evaluator, result: Value) -> Value:
    def changed(leaf: Value) -> Value:
        return arrays.array(leaf.dtype, leaf.shape) if isinstance(leaf, Tensor) else leaf

    return (
        NotImplemented
        if isinstance(result, Unknown)
        else containers.map_leaves(ev, result, changed)
    )


@implements("numpy.*", "array.*")
def _function(ev: Evaluator, call: Invocation, path: str) -> Value:
    name = path.partition(".")[2]
    if not call.args or call.unspread or "out" in call.kwargs or path == "array.sort":
        return NotImplemented
    if ev.traced and containers.holds_tensors(call.args[0]):
        return ev.unsupported(
            call.node, f"`np.{name}` cannot read a tensor in a model", "use TensorFlow's ops"
        )
    if not array_functions.has(name):
        return NotImplemented

    def convert(value: Value) -> Tensor:
        if (found := arrays.as_array(ev, value, call.node)) is None:
            raise NotFollowed
        return found

    def dtype_of(outcome: Outcome) -> DType:
        dtype = arrays.result_dtype(operands.firm, operands.weak)
        counted = dtypes.INT64 if dtype.kind in ("int", "bool") else dtype
        natural = {"bool": dtypes.BOOL, "index": dtypes.INT64, "total": counted}
        natural["float"] = arrays.floating(dtypes.real_of(dtype) if "norm" in name else dtype)
        natural["same"] = dtypes.real_of(dtype) if name.startswith("abs") else dtype
        return arrays.dtype_of(call.kwargs.get("dtype"), natural[outcome])

    calls.show(ev, call.values)
    operands = Operands(ev, call, convert)
    with ev.quietly(), suppress(NotFollowed):
        return _as_arrays(ev, array_functions.apply(name, operands, dtype_of))
    return NotImplemented
