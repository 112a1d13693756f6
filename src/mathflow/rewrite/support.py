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

    rank = ndims = property(len)

    def as_list(self) -> Any:
        return list(self)

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return _Shape(found) if isinstance(index, slice) else found

    def __add__(self, other: Any) -> Any:
        return _Shape((*self, *other))

    def __radd__(self, other: Any) -> Any:
        return _Shape((*other, *self))

    def __eq__(self, other: Any) -> Any:
        return len(self) == len(other) and tf.reduce_all(tf.equal(list(self), list(other)))

    def __ne__(self, other: Any) -> Any:
        return tf.logical_not(self == other)


def _shape(x: Any) -> Any:
    shape = tf.TensorShape(x.shape)
    return shape if shape.rank is None or shape.is_fully_defined() else _Shape(_sizes(x))


def _needs(*names: Any) -> None:
    if unset := [name for name in names if globals().get(name) is ...]:
        raise NameError(f"set {', '.join(unset)} in this module before calling the model")


def _unstacked(x: Any) -> Any:
    return tf.unstack(x) if tf.is_tensor(x) else x


def _require(condition: Any, message: Any) -> None:
    if tf.is_tensor(condition):
        tf.debugging.Assert(condition, [message])
    elif not condition:
        raise _ShapeError(message)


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


def _cheapest(sizes: Any, costs: Any, *plans: Any) -> Any:
    """Run the plan that costs least at these sizes, or the first one if a size is 0."""
    if not any(tf.is_tensor(size) for size in sizes):
        estimates = costs(*sizes)
        return plans[estimates.index(min(estimates)) if all(sizes) else 0]()
    sizes = [tf.cast(size, tf.float32) if tf.is_tensor(size) else float(size) for size in sizes]
    best = tf.argmin([tf.cast(cost, tf.float32) for cost in costs(*sizes)], output_type=tf.int32)
    return tf.switch_case(tf.where(tf.reduce_min(sizes) > 0, best, 0), list(plans))


def _cheapest_if_wide(dtype: Any, sizes: Any, costs: Any, *plans: Any) -> Any:
    """Floats narrower than float32 get the first plan, which is as it was written."""
    return _cheapest(sizes, costs, *plans) if tf.as_dtype(dtype).size >= 4 else plans[0]()


def _batch_size(x: Any, others: Any) -> Any:
    """The product of all sizes but the last `others`."""
    rank, count = tf.TensorShape(x.shape).rank, 1
    if rank is None:
        return tf.reduce_prod(tf.shape(x)[: tf.rank(x) - others])
    for axis in range(rank - others):
        count *= _size(x, axis)
    return count


def _solve_together(matrix: Any, sides: Any, adjoint: Any) -> Any:
    """`tf.linalg.solve` for each right-hand side, with the matrix factorised once."""
    solution = tf.linalg.solve(matrix, tf.concat(sides, -1), adjoint=adjoint)
    parts = tf.split(solution, [tf.shape(side)[-1] for side in sides], -1)
    return [tf.ensure_shape(parts[index], side.shape) for index, side in enumerate(sides)]
