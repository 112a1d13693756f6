"""Giving the names of an einops pattern their sizes, and building a shape from them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

from mathflow.ops.call import Call
from mathflow.ops.checks import Checks
from mathflow.ops.einops import patterns
from mathflow.ops.einops.patterns import Group, PatternError, Side
from mathflow.ops.values import UnknownResult
from mathflow.shapes.einsum import ELLIPSIS
from mathflow.shapes.origin import Origin
from mathflow.shapes.size import Size, product
from mathflow.shapes.tensor import Axis, Shape, Tensor, as_shape, count_of

# For each name its size, and for `...` the axes that it stands for.
Sizes: TypeAlias = dict[str, Shape]


@contextmanager
def reading(c: Checks, verb: str, pattern: object, *given: object) -> Iterator[str]:
    """Have each message show the pattern and the tensors, and report a pattern that is wrong."""
    if not isinstance(pattern, str):
        raise UnknownResult(f"the pattern of {c.name} is not known until the model runs")
    listed = (
        item for each in given for item in (each if isinstance(each, list | tuple) else [each])
    )
    types = " and ".join([str(each) for each in listed if isinstance(each, Tensor)][:4])
    c.subject = (
        f'cannot {verb} {types} by "{pattern}"' if types else f'cannot {verb} by "{pattern}"'
    )
    try:
        yield pattern
    except PatternError as error:
        c.fail(str(error), fix=error.fix)


def lengths(c: Call, given: Mapping[str, Any]) -> Sizes:
    """Read the sizes that are passed by name."""
    sizes: Sizes = {}
    for name, value in given.items():
        size = Size.fresh()
        if isinstance(value, int | Size | Tensor):
            size = Call(c.name, {name: value}, c.solver).size(name, signed=True)
        if (size.value or 0) < 0:
            raise UnknownResult(f"{c.name} has no rule for a negative size")
        sizes[name] = (size.with_origin(size.origin or Origin(f"`{name}=`", c.span)),)
    return sizes


def matched(c: Checks, side: Side, x: Tensor) -> tuple[list[tuple[Group, Size]], Shape]:
    """Pair each group of a side with its axis. Return those, and the axes under `...`."""
    groups = [part for part in side if isinstance(part, tuple)]
    fix = "name each axis, or write `...` for several"
    if ELLIPSIS not in side:
        return list(zip(groups, c.exactly(x, len(groups), "the tensor", fix), strict=True)), ()
    c.last(x, len(groups), "the tensor")
    front, rest = c.first(x, side.index(ELLIPSIS))
    middle, back = c.last(rest, len(groups) - len(front))
    return list(zip(groups, front + back, strict=True)), middle


def bound(c: Checks, side: Side, x: Tensor, given: Sizes) -> Sizes:
    """Each axis is the product of its group, in which at most one size is not given."""
    pairs, middle = matched(c, side, x)
    sizes = given | {ELLIPSIS: middle}
    for group, size in pairs:
        unknown = [name for name in patterns.names([group]) if name not in given]
        known = [_size_of(factor, given) for factor in group if factor not in unknown]
        total, written = (
            known[0] if len(known) == 1 else product(known),
            patterns.format_group(group),
        )
        if unknown:
            sizes[unknown[0]] = (
                c.divide(size, total, f"for `{written}`, size") if known else size,
            )
        elif group:
            c.equal(size, total, f"for `{written}`, sizes")
        else:
            c.sized(size, 1, "the size of an axis written as `1` or `()`")
    return sizes


def _size_of(factor: str, sizes: Sizes) -> Size:
    axes = (Size.of(int(factor)),) if factor.isdecimal() else sizes[factor]
    return axes[0] if len(axes) == 1 and isinstance(axes[0], Size) else count_of(axes)


def built(c: Checks, side: Side, sizes: Sizes) -> Shape:
    shape: list[Axis] = []
    for part in side:
        if isinstance(part, str):
            shape += sizes[ELLIPSIS]
        elif part:
            factors = [_size_of(factor, sizes) for factor in part]
            shape.append(
                factors[0] if len(factors) == 1 else c.solver.facts.simplify(product(factors))
            )
        else:
            # It is there to broadcast, so that is no cause for a warning.
            shape.append(Size.of(1).with_origin(Origin("the pattern", c.span, deliberate=True)))
    return as_shape(shape)


def are_arrays(*given: object) -> bool:
    """Tell whether einops works on these with NumPy. Raise unless it surely does or does not."""
    tensors = [each for each in given if isinstance(each, Tensor)]
    arrays = [each for each in tensors if each.form == "numpy"]
    if arrays and (len(arrays) < len(given) or len({each.dtype for each in arrays}) > 1):
        raise UnknownResult("einops is given NumPy's arrays together with other types")
    return bool(arrays)


def like(is_array: bool, result: Tensor) -> Tensor:
    return replace(result, form="numpy") if is_array else result
