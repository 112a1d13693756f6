"""Arithmetic on the known elements of small integer tensors, such as `tf.shape(x)[0] * 2`."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from mathflow import limits
from mathflow.ops.common import contents
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size, product
from mathflow.shapes.tensor import Axis, Tensor

# Takes one `Size` for each operand. None says that the element is not known.
Arithmetic: TypeAlias = Callable[..., Size | None]
_HIGHEST_POWER = 63


def computed(result: Tensor, arithmetic: Arithmetic | None, *operands: Tensor) -> Tensor:
    """Give `result` the elements that `arithmetic` makes of those of the broadcast operands."""
    if arithmetic is None or any(operand.contents is None for operand in operands):
        return result
    columns = [_stretched(operand, result) for operand in operands]
    known = [column for column in columns if column is not None]
    if len(known) < len(columns):
        return result
    try:
        return unless_wrapping(result, map(arithmetic, *known))
    except (ZeroDivisionError, limits.LimitError):
        return result


def unless_wrapping(result: Tensor, elements: Iterable[Axis | None] | None) -> Tensor:
    """Give `result` these elements, unless one is not known or could wrap around in its dtype."""
    if elements is None:
        return result
    listed = list(elements)
    exact = [element for element in listed if element is not None and _fits(element, result.dtype)]
    return contents.holding(result, exact) if len(exact) == len(listed) else result


def power(base: Size, exponent: Size) -> Size | None:
    count = exponent.value
    if count is None or not 0 <= count <= _HIGHEST_POWER:
        return None
    result = product([base] * count)
    return result.loosened() if exponent.loose else result


def _stretched(operand: Tensor, result: Tensor) -> list[Axis] | None:
    """Return the operand's elements, repeated as broadcasting to `result` repeats them."""
    have, want = contents.small_sizes(operand), contents.small_sizes(result)
    if have is None or want is None:
        return None
    padded = operand.with_shape([1] * (len(want) - len(have)) + have)
    repeats = {axis: [0] * size for axis, size in enumerate(want) if padded.shape[axis] != size}
    return contents.selected(padded.with_contents(operand.contents), repeats)


def _fits(element: Axis, dtype: DType) -> bool:
    if isinstance(element, Size) and element.value is not None:
        return element.value in (dtype.range or ())
    return dtype in (dtypes.INT32, dtypes.INT64)
