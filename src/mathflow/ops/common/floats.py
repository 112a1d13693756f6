"""Sizes that TensorFlow works out in floating point, where the rounding decides the answer."""

from array import array

from mathflow.shapes.size import Size


def single(number: float) -> float:
    """Round to float32, in which a number that is too large becomes infinite."""
    return array("f", [number])[0]


def derived(value: int, *sources: Size) -> Size:
    """Return a size that was worked out from the values of `sources`, and is as flexible."""
    size = Size.of(value)
    return size.loosened() if any(source.flexible for source in sources) else size
