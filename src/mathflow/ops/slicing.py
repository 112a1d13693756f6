"""The lengths of slices, which clamp to their axis as Python's do."""

from typing import TypeAlias

from mathflow.shapes.conditions import at_least
from mathflow.shapes.size import Size, ceil_divide, maximum, minimum, traced
from mathflow.shapes.solver import Solver
from mathflow.shapes.tensor import Shape, rank_of, take_first, take_last

Bound: TypeAlias = Size | int | None


def slice_length(solver: Solver, size: Size, start: Bound, stop: Bound, step: Bound) -> Size:
    """Return the length of `[start:stop:step]` on an axis of `size`. The step is not zero.

    The result is a fresh size if it depends on a sign that cannot be decided.
    """
    stride = Size.of(1 if step is None else step)
    bounds = [None if bound is None else Size.of(bound) for bound in (start, stop)]
    if solver.same(size, 0):
        return size
    if not solver.decide(at_least(stride, 0)):
        if not solver.decide(at_least(0, stride)):
            return Size.fresh()
        # A backward slice is a forward one of the reversed axis, on which `i` becomes `-1 - i`.
        stride, bounds = -stride, [None if bound is None else -1 - bound for bound in bounds]
    extent = _extent(solver, size, *bounds)
    if extent is None:
        return Size.fresh()
    return traced(solver.facts.simplify(maximum(ceil_divide(extent, stride), 0)), size)


def _extent(solver: Solver, size: Size, start: Size | None, stop: Size | None) -> Size | None:
    """Return how far a forward slice reaches, which is negative if it ends before it starts."""
    simplify = solver.facts.simplify
    low, high = Size.of(0), size
    if start is not None:
        if (from_end := _counts_from_end(solver, size, start)) is None:
            return None
        low = simplify(maximum(size + start if from_end else start, 0))
    if stop is not None:
        if (from_end := _counts_from_end(solver, size, stop)) is None:
            return None
        high = size + stop if from_end else simplify(minimum(stop, size))
    return high - low


def _counts_from_end(solver: Solver, size: Size, bound: Size) -> bool | None:
    negative = at_least(-1, bound)
    if (verdict := solver.decide(negative)) is not None:
        return verdict
    # Every slice of an empty axis is empty, so `T - 1` counts from the front of an axis of `T`.
    verdict = solver.facts.assume(at_least(size, 1)).decide(negative)
    if verdict and not solver.decide(at_least(0, bound)):
        return None
    return verdict


def slice_axes(axes: Shape, part: slice) -> Shape | None:
    """Slice, by numbers, a list of sizes that may hold a batch. None if that cannot be done."""
    if rank_of(axes) is not None:
        return axes[part]
    start, stop = part.start or 0, part.stop
    if part.step not in (None, 1):
        return None
    if start < 0:
        back = take_last(axes, -start) if stop is None or stop < 0 else None
        return back[1][:stop] if back else None
    if stop is not None and stop >= 0:
        front = take_first(axes, stop)
        return front[0][start:] if front else None
    back = take_last(axes, -(stop or 0))
    front = take_first(back[0], start) if back else None
    return front[1] if front else None
