"""The NumPy functions that make arrays from sizes and Python's data."""

from __future__ import annotations

import math
from dataclasses import replace

from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import arrays
from mathflow.check.state.values import Invocation, Value, known_int
from mathflow.check.stubs.common import as_size, shape_of, through_floats
from mathflow.check.stubs.registry import implements
from mathflow.ops.literals import MOST_CONTENTS
from mathflow.ops.values import Scalar, Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size, ceil_divide, maximum
from mathflow.shapes.tensor import Batch, Shape, Tensor, length_of


def read_shape(ev: Evaluator, sizes: Value, call: Invocation) -> Shape:
    """Read a shape, which NumPy lets be one size."""
    alone = isinstance(sizes, int | Size) or (isinstance(sizes, Tensor) and not sizes.shape)
    return shape_of(ev, (sizes,) if alone else sizes, call.node)


@implements("numpy.array", "numpy.asarray", "array.astype")
def _array(
    ev: Evaluator,
    call: Invocation,
    data: Value,
    dtype: Value = None,
    *,
    copy: Value = None,
    order: Value = None,
) -> Value:
    if isinstance(data, Tensor) and data.in_graph and ev.traced:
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
def _filled(
    ev: Evaluator, call: Invocation, shape: Value, dtype: Value = None, order: Value = None
) -> Value:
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


@implements("numpy.eye", "numpy.tri")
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


@implements("numpy.identity")
def _identity(ev: Evaluator, call: Invocation, n: Value, dtype: Value = None) -> Value:
    return _filled(ev, call, (n, n), dtype)


@implements("numpy.arange")
def arange(
    ev: Evaluator,
    call: Invocation,
    first: Value,
    /,
    stop: Value = None,
    step: Value = 1,
    dtype: Value = None,
) -> Value:
    start, stop = (0, first) if stop is None else (first, stop)
    natural, count, contents = dtypes.ANY, Size.fresh(), None
    match start, stop, step:
        case int(), int(), int() if step:
            numbers = range(start, stop, step)
            natural, count = dtypes.INT64, maximum(Size.of(-((start - stop) // step)), 0)
            contents = None if numbers[MOST_CONTENTS:] else numbers
        case int() | Size(), int() | Size(), int() | Size():
            natural = dtypes.INT64
            if (stride := known_int(step) or 0) > 0:
                count = maximum(ceil_divide(Size.of(stop) - start, stride), 0)
        case int() | float(), int() | float(), int() | float() if step:
            natural = dtypes.FLOAT64
            count = as_size(through_floats(max((stop - start) / step, 0.0), math.ceil))
        case bounds if any(isinstance(bound, float | Scalar) for bound in bounds):
            natural = dtypes.FLOAT64
    made = arrays.array(arrays.dtype_of(dtype, natural), (count,))
    return made.with_contents(contents if made.dtype.kind == "int" else None)


@implements("numpy.linspace", "numpy.logspace", "numpy.geomspace")
def _linspace(
    ev: Evaluator,
    call: Invocation,
    start: Value,
    stop: Value,
    num: Value = 50,
    endpoint: Value = True,
    *,
    dtype: Value = None,
) -> Value:
    scalars = all(isinstance(end, int | float | Size | Scalar) for end in (start, stop))
    return _filled(ev, call, (num,), dtype) if scalars else NotImplemented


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


@implements("numpy.indices")
def _grid(ev: Evaluator, call: Invocation, dimensions: Value, dtype: Value = None) -> Value:
    shape = read_shape(ev, dimensions, call)
    return arrays.array(arrays.dtype_of(dtype, dtypes.INT64), (length_of(shape), *shape))


@implements("numpy.fft.fft", "numpy.fft.ifft")
def _fourier(ev: Evaluator, call: Invocation, a: Value, /, *, axis: Value = -1) -> Value:
    return _like(ev, call, a, dtypes.ANY)


@implements("numpy.polynomial.legendre.leggauss", "numpy.polynomial.hermite.hermgauss")
def _quadrature(ev: Evaluator, call: Invocation, deg: Value) -> Value:
    return (_window(ev, call, deg),) * 2


@implements("array.resize", unspread=True)
def _resize_in_place(
    ev: Evaluator, call: Invocation, target: Tensor, /, *shape: Value, **options: Value
) -> Value:
    arrays.forget_type(ev, target)
    return None
