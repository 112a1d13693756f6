"""The small functions that a generated module may carry. Each is copied only if it is used.

This file is read as text and never imported, and so may name TensorFlow.
"""

from typing import Any

import tensorflow as tf


def _size(x: Any, axis: Any) -> Any:
    """A Python int where the trace knows the size, and else a scalar tensor."""
    known = x.shape[axis]
    return tf.shape(x)[axis] if known is None else known


def _sizes(x: Any) -> Any:
    return [_size(x, axis) for axis in range(len(x.shape))]


class _Shape(tuple[Any, ...]):
    """Stands in for a `tf.TensorShape` that has sizes which only the run knows."""

    def as_list(self) -> Any:
        return list(self)

    def num_elements(self) -> Any:
        count = 1
        for size in self:
            count = _times(count, size)
        return count

    def concatenate(self, other: Any) -> Any:
        return _Shape((*self, *other))

    __add__ = concatenate

    def __radd__(self, other: Any) -> Any:
        return _Shape((*other, *self))

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        if not isinstance(index, slice):
            return found
        return _Shape(found) if any(map(tf.is_tensor, found)) else tf.TensorShape(found)

    def __getattr__(self, name: Any) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(tf.TensorShape([None if tf.is_tensor(n) else n for n in self]), name)

    def __eq__(self, other: Any) -> Any:
        if len(self) != len(other) or any(size is None for size in other):
            return False
        return tf.reduce_all(tf.equal(list(self), list(other)))

    def __ne__(self, other: Any) -> Any:
        same = self == other
        return tf.logical_not(same) if tf.is_tensor(same) else not same


def _shape(x: Any) -> Any:
    shape = tf.TensorShape(x.shape)
    return shape if shape.rank is None or shape.is_fully_defined() else _Shape(_sizes(x))


def _comparable(sizes: Any) -> Any:
    return _Shape(sizes) if any(map(tf.is_tensor, sizes)) else sizes


def _among(size: Any, sizes: Any, wanted: Any) -> Any:
    """`size in sizes`, or with `wanted` false, `size not in sizes`."""
    if not tf.is_tensor(size):
        return (size in sizes) == wanted
    return tf.equal(tf.reduce_any(tf.equal(size, tf.cast(list(sizes), size.dtype))), wanted)


def _cast(number: Any, dtype: Any) -> Any:
    """TensorFlow converts a Python number to the dtype that it meets, but not a tensor."""
    return tf.cast(number, dtype) if tf.is_tensor(number) else number


def _real(number: Any) -> Any:
    """Arithmetic on a dynamic size is done in float64, where it neither wraps nor truncates."""
    return tf.cast(number, tf.float64) if tf.is_tensor(number) else number


def _below(number: Any, bits: Any) -> Any:
    message = f"arithmetic on sizes that are not known when tracing must stay below 2**{bits}"
    check = tf.debugging.Assert(tf.abs(number) < 2**bits, [message])
    with tf.control_dependencies([check]):
        return tf.identity(number)


def _unrounded(number: Any) -> Any:
    """Make sure that float64 has not rounded an integer."""
    return _below(number, 53) if tf.is_tensor(number) else number


def _int32(number: Any) -> Any:
    if not tf.is_tensor(number) or number.dtype == tf.int32:
        return number
    return tf.cast(tf.round(_below(number, 31)), tf.int32)


def _times(a: Any, b: Any) -> Any:
    """The product of two sizes. One that int32 cannot hold is an error, and does not wrap."""
    if not tf.is_tensor(a) and not tf.is_tensor(b):
        return a * b
    return tf.cast(_below(tf.cast(a, tf.int64) * tf.cast(b, tf.int64), 31), tf.int32)


def _holds(claim: Any, message: Any) -> Any:
    """Leave to the graph a claim on sizes that Python cannot decide."""
    if not tf.is_tensor(claim):
        return claim
    tf.debugging.Assert(claim, [message])
    return True


def _expected(test: Any, truth: Any, message: Any) -> Any:
    """The test of an `if` with an arm that raises. If it is a tensor, the graph checks it."""
    if not tf.is_tensor(test):
        return test
    tf.debugging.Assert(tf.equal(test, truth), [message])
    return truth


def _static(sizes: Any) -> Any:
    """Sizes as a `tf.TensorShape` takes them, with None for those that only the run knows."""
    if not isinstance(sizes, list | tuple) or not any(map(tf.is_tensor, sizes)):
        return sizes
    return tuple(None if tf.is_tensor(size) else size for size in sizes)


def _divmod(a: Any, b: Any) -> Any:
    return a // b, a % b


def _choose(test: Any, then: Any, otherwise: Any, in_reals: Any) -> Any:
    """`then() if test else otherwise()`, for a test on sizes and arms that give numbers."""
    if not tf.is_tensor(test):
        return then() if test else otherwise()
    dtype = tf.float64 if in_reals else None
    return tf.cond(
        test,
        lambda: tf.convert_to_tensor(then(), dtype),
        lambda: tf.convert_to_tensor(otherwise(), dtype),
    )


def _and_or(number: Any, other: Any, is_and: Any, dtype: Any) -> Any:
    """`number and other()`, or `number or other()`, for a number that may be a tensor."""
    if not tf.is_tensor(number):
        return other() if bool(number) == is_and else number
    return tf.cond(
        tf.equal(number != 0, is_and),
        lambda: tf.cast(tf.convert_to_tensor(other(), dtype_hint=dtype), dtype),
        lambda: tf.cast(number, dtype),
    )


def _evaluate(function: Any, *given: Any) -> Any:
    """Call one of Python's numeric functions, or TensorFlow's if a number is a tensor."""
    name = function.__name__
    of_items = name in ("min", "max", "sum", "prod") and len(given) == 1
    numbers = list(given[0] if of_items else given)
    if not any(map(tf.is_tensor, numbers)):
        return function(numbers) if of_items else function(*numbers)
    small = all(
        n.dtype == tf.int32 if tf.is_tensor(n) else isinstance(n, int) and abs(n) < 2**30
        for n in numbers
    )
    if name[:3] not in ("min", "max", "abs", "int", "rou") or not small:
        numbers = [tf.convert_to_tensor(_real(n), tf.float64) for n in numbers]
    x = numbers[0]
    if name[:3] in ("min", "max", "sum") or name == "prod":
        return getattr(tf, "reduce_" + name.removesuffix("imum"))(numbers)
    if name in ("log2", "log10") or (name == "log" and len(numbers) == 2):
        base = numbers[1] if name == "log" else tf.constant(int(name[3:]), tf.float64)
        power = tf.math.log(x) / tf.math.log(base)
        is_exact = tf.equal(base ** tf.round(power), x) & (name != "log")
        return tf.where(is_exact, tf.round(power), power)
    if name in ("int", "trunc"):
        return x if x.dtype == tf.int32 else tf.sign(x) * tf.floor(tf.abs(x))
    if name in ("float", "isqrt"):
        return x if name == "float" else tf.floor(tf.sqrt(x))
    return getattr(tf.math, "pow" if name == "power" else name)(*numbers)


def _beside(other: Any, number: Any) -> Any:
    dtype = getattr(other, "dtype", tf.float64 if isinstance(other, float) else None)
    return number if dtype is None else _cast(number, dtype)


def _by_number(operation: Any, other: Any, number: Any) -> Any:
    """An operator on a size that may be dynamic, and a value whose dtype only the trace knows."""
    return operation(other, _beside(other, number))


def _number_by(operation: Any, number: Any, other: Any) -> Any:
    return operation(_beside(other, number), other)


def _needs(*names: Any) -> None:
    unset = [name for name in names if globals().get(name) is ...]
    if unset:
        raise NameError(f"set {', '.join(unset)} in this module before calling the model")


def _assigned(cell: Any, value: Any) -> Any:
    """`:=` for a variable that is declared `global` or `nonlocal`."""
    cell.value = value
    return value


def _unstacked(x: Any) -> Any:
    return tf.unstack(x) if tf.is_tensor(x) else x


def _require(condition: Any, message: Any) -> None:
    if tf.is_tensor(condition):
        try:
            message = message() if callable(message) else message
        except (AttributeError, TypeError):
            message = "its message needs values that a graph does not have"
        tf.debugging.Assert(condition, [message if tf.is_tensor(message) else str(message)])
    elif not condition:
        raise _ShapeError(message() if callable(message) else message)


class _ShapeError(ValueError):
    """A value does not have the type that its annotation, or an assertion, promises."""


def _expect(x: Any, dtype: Any, sizes: Any, promise: Any) -> Any:
    """Hold a value to an annotation that could not be proved."""
    x = (
        x
        if isinstance(x, tf.SparseTensor | tf.RaggedTensor)
        else tf.convert_to_tensor(x, dtype_hint=dtype)
    )
    rank, open_at = x.shape.rank, next((i for i, size in enumerate(sizes) if size is ...), None)
    if open_at is not None:
        if rank is None:
            return x
        sizes = [*sizes[:open_at], *[None] * (rank - len(sizes) + 1), *sizes[open_at + 1 :]]
    static = [None if tf.is_tensor(size) else size for size in sizes]
    if (dtype is not None and x.dtype != dtype) or not x.shape.is_compatible_with(static):
        raise _ShapeError(f"{promise}, but it is {x.dtype.name} of shape {x.shape}")
    if not isinstance(x, tf.Tensor):
        return x
    x = tf.ensure_shape(x, static)
    checks = [
        tf.debugging.Assert(tf.equal(_size(x, axis), size), [promise, tf.shape(x)])
        for axis, size in enumerate(sizes)
        if tf.is_tensor(size)
    ]
    with tf.control_dependencies(checks):
        return tf.identity(x) if checks else x


def _expect_at(whole: Any, path: Any, dtype: Any, sizes: Any, promise: Any) -> Any:
    """Do `_expect` for a part of a structure. In `path`, `...` is every item and None an option."""
    if not path:
        return _expect(whole, dtype, sizes, promise)
    step, rest = path[0], (path[1:], dtype, sizes, promise)
    if step is None:
        return None if whole is None else _expect_at(whole, *rest)
    if isinstance(whole, dict):
        return {k: _expect_at(v, *rest) if step in (k, ...) else v for k, v in whole.items()}
    if not isinstance(whole, list | tuple):
        if not isinstance(step, str):
            raise _ShapeError(f"{promise}, but what holds it is a {type(whole).__name__}")
        _expect_at(getattr(whole, step), *rest)
        return whole
    keys = getattr(whole, "_fields", range(len(whole)))
    if isinstance(step, int) and step >= len(whole):
        raise _ShapeError(f"{promise}, but there are only {len(whole)} values")
    items = [_expect_at(v, *rest) if step in (i, keys[i], ...) else v for i, v in enumerate(whole)]
    return getattr(whole, "_make", type(whole))(items)


def _cond(test: Any, then: Any, otherwise: Any) -> Any:
    """`tf.cond`, for a test that may also be a Python bool."""
    return tf.cond(test, then, otherwise) if tf.is_tensor(test) else (then if test else otherwise)()


def _all(value: Any, *others: Any) -> Any:
    """`value and other() and ...`, where any of them may be a tensor."""
    for other in others:
        value = tf.cond(value, other, lambda: False) if tf.is_tensor(value) else value and other()
    return value


def _any(value: Any, *others: Any) -> Any:
    """`value or other() or ...`, where any of them may be a tensor."""
    for other in others:
        value = tf.cond(value, lambda: True, other) if tf.is_tensor(value) else value or other()
    return value


def _first_true(tests: Any, *arms: Any) -> Any:
    """`if`, `elif` and `else` on tensors. The graph nests only by the logarithm of their number."""
    last = len(tests)

    def asked(index: Any, chosen: Any) -> Any:
        return tf.cond(chosen < last, lambda: chosen, lambda: tf.where(tests[index](), index, last))

    def run(chosen: Any, low: Any, high: Any) -> Any:
        if low == high:
            return arms[low]()
        half = (low + high) // 2
        return tf.cond(
            chosen <= half, lambda: run(chosen, low, half), lambda: run(chosen, half + 1, high)
        )

    chosen = tf.where(tests[0](), 0, last)
    for index in range(1, last):
        chosen = asked(index, chosen)
    return run(chosen, 0, last)


def _rows(x: Any) -> Any:
    return tf.TensorArray(x.dtype, _size(x, 0), clear_after_read=False).unstack(x)


def _tensor_range(*bounds: Any) -> Any:
    """`tf.range`, but empty where Python's `range` is."""
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    return tf.range(start, start + step * tf.maximum(-((start - stop) // step), 0), step)


def _trips(start: Any, limit: Any) -> Any:
    return tf.maximum(limit - start, 0)


def _invariant(state: Any, growing: Any) -> Any:
    """The shapes of a loop's variable, with None on the axes that `growing` lists for each leaf."""

    def loosened(index: int, leaf: Any) -> Any:
        if isinstance(leaf, tf.TensorArray):
            return tf.TensorShape(None)
        shape = tf.convert_to_tensor(leaf).shape
        axes = growing[index % len(growing)] if growing else []
        if shape.rank is None:
            return shape
        return tf.TensorShape([None if i - shape.rank in axes else n for i, n in enumerate(shape)])

    leaves = [loosened(index, leaf) for index, leaf in enumerate(tf.nest.flatten(state))]
    return tf.nest.pack_sequence_as(state, leaves)


def _growing_loop(growing: Any) -> Any:
    """`tf.while_loop`, with the shape invariants that let some axes grow."""

    def run(cond: Any, body: Any, loop_vars: Any, **options: Any) -> Any:
        shapes = [_invariant(*pair) for pair in zip(loop_vars, growing, strict=True)]
        invariants = getattr(loop_vars, "_make", type(loop_vars))(shapes)
        return tf.while_loop(cond, body, loop_vars, shape_invariants=invariants, **options)

    return run


def _unpack(tensor: Any, packed_shapes: Any, pattern: Any) -> Any:
    """`einops.unpack`, which itself cannot take sizes that only the run knows."""
    axis, sizes = pattern.split().index("*"), _sizes(tensor)
    counts = [_Shape(shape).num_elements() for shape in packed_shapes]
    counts = [count if tf.is_tensor(count) else max(count, -1) for count in counts]
    parts = tf.split(tensor, counts, axis) if counts else []
    shapes = ([*sizes[:axis], *shape, *sizes[axis + 1 :]] for shape in packed_shapes)
    return [tf.reshape(part, shape) for part, shape in zip(parts, shapes, strict=True)]


def _max(a: Any, b: Any) -> Any:
    """Python's `max` keeps its first argument unless the other beats it, which no NaN does."""
    return tf.where(b > a, b, a)


def _min(a: Any, b: Any) -> Any:
    return tf.where(b < a, b, a)
