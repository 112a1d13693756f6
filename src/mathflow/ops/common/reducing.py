"""What remains of a tensor when some of its axes are reduced."""

from collections.abc import Sequence

from mathflow.ops.call import Call
from mathflow.ops.values import UnknownResult
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Batch, Reduction, Shape, Tensor, as_shape


def reduced(c: Call, x: Tensor, axis: str, *, keepdims: bool) -> Tensor:
    """Reduce over the axes that the parameter `axis` lists, or over all if it is None."""
    if c.given(axis):
        return reduced_over(c, x, c.integers(axis), keepdims=keepdims)
    if not keepdims:
        return x.with_shape(())
    return x.with_shape(Batch() if isinstance(each, Batch) else 1 for each in x.shape)


def reduced_over(c: Call, x: Tensor, axes: Sequence[int], *, keepdims: bool) -> Tensor:
    source = _exposing(c, x, axes)
    dropped = {axis % len(source) for axis in axes}
    if len(dropped) < len(axes):
        c.fail(f"{list(axes)} names an axis twice")
    kept = tuple(index for index in range(len(source)) if index not in dropped)
    if keepdims:
        shape = as_shape(size if i in kept else Size.of(1) for i, size in enumerate(source))
    else:
        shape = as_shape(source[index] for index in kept)
    call = c.span if "keepdims" in getattr(c.caller, "arguments", ()) else None
    return Tensor(x.dtype, shape, reduction=Reduction(source, kept, keepdims, call))


def _exposing(c: Call, x: Tensor, axes: Sequence[int]) -> Shape:
    """Return the shape with as much of `...` split off as it takes to index it by `axes`."""
    shape = x.shape
    for axis in axes:
        before, size, after = c.around(shape, axis)
        shape = (*before, size, *after)
    if shape != x.shape and min(axes) < 0 <= max(axes):
        raise UnknownResult(f"{c.name} needs to know the rank to count axes from both ends")
    return shape
