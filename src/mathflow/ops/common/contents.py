"""The known elements of small integer tensors, which is how sizes travel as values."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

from mathflow.ops.literals import MOST_CONTENTS
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Axis, Batch, Shape, Tensor, as_shape, length_of


def vector_of(dtype: DType, axes: Shape) -> Tensor:
    """Return the vector that holds these sizes, as `tf.shape` does."""
    return holding(Tensor.of(dtype, [length_of(axes)]), axes)


def holding(tensor: Tensor, elements: Iterable[Axis | int] | None) -> Tensor:
    """Give a tensor its elements, if it is of the kind that keeps them."""
    if elements is None or tensor.dtype.kind != "int":
        return tensor
    kept = as_shape(itertools.islice(elements, MOST_CONTENTS + 1))
    fits = tensor.rank == 1 or not any(isinstance(element, Batch) for element in kept)
    return tensor.with_contents(kept) if fits and len(kept) <= MOST_CONTENTS else tensor


def filled(tensor: Tensor, element: Axis | int) -> Tensor:
    sizes = small_sizes(tensor)
    return tensor if sizes is None else holding(tensor, [element] * math.prod(sizes))


def small_sizes(tensor: Tensor) -> list[int] | None:
    """Return the sizes as numbers, if the tensor is small enough to have its elements tracked."""
    values = [axis.value if isinstance(axis, Size) else None for axis in tensor.shape]
    sizes = [value for value in values if value is not None and value <= MOST_CONTENTS]
    return sizes if len(sizes) == len(values) and math.prod(sizes) <= MOST_CONTENTS else None


def known_sizes(tensor: Tensor) -> list[Size]:
    """Return those elements that are known."""
    return [element for element in tensor.contents or () if isinstance(element, Size)]


def numbers(tensor: Tensor) -> list[int] | None:
    """Return the elements, if each is a known number."""
    values = [size.value for size in known_sizes(tensor) if size.value is not None]
    return values if tensor.contents is not None and len(values) == len(tensor.contents) else None


def selected(tensor: Tensor, positions: Mapping[int, Sequence[int]]) -> list[Axis] | None:
    """Return the elements at the given positions on some axes, and at all on the others."""
    sizes = small_sizes(tensor)
    if tensor.contents is None or sizes is None or len(known_sizes(tensor)) != math.prod(sizes):
        return None
    chosen = {axis % len(sizes): picks for axis, picks in positions.items()}
    offsets = [0]
    for axis, size in enumerate(sizes):
        picks = chosen.get(axis, range(size))
        offsets = [offset * size + pick % size for offset in offsets for pick in picks]
    return [tensor.contents[offset] for offset in offsets]


def joined(tensors: Sequence[Tensor], outer: Shape) -> list[Axis] | None:
    """Return the elements of a concatenation, where `outer` are the axes before the joined one."""
    if all(tensor.contents is None for tensor in tensors):
        return None
    parts = [_named_elements(tensor) for tensor in tensors]
    if not outer:
        return [element for part in parts for element in part]
    sizes = small_sizes(tensors[0].with_shape(outer))
    if sizes is None or any(isinstance(element, Batch) for part in parts for element in part):
        return None
    rows = math.prod(sizes)
    return [
        element
        for row in range(rows)
        for part in parts
        for element in part[row * len(part) // rows : (row + 1) * len(part) // rows]
    ]


def _named_elements(tensor: Tensor) -> Shape:
    """Return the elements, with a new symbol for each that is not known."""
    if tensor.contents is not None:
        return tensor.contents
    if (sizes := small_sizes(tensor)) is None:
        return (Batch(),)
    return tuple(Size.fresh(signed=True) for _ in range(math.prod(sizes)))
