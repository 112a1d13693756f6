"""`EinMix`, the linear layer of einops: a product with a weight, between two rearrangements."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from mathflow.ops import catalogue
from mathflow.ops.call import Call
from mathflow.ops.einops import axes, patterns
from mathflow.ops.einops.patterns import Pattern, PatternError
from mathflow.ops.registry import Rule
from mathflow.shapes.einsum import ELLIPSIS
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor


def parse(text: str, weight: object, bias: object, given: Collection[str]) -> Pattern:
    """Read a pattern together with the axes of the weight, and of the bias if there is one."""
    pattern = Pattern(*map(patterns.parse_side, patterns.halves(text)))
    left, right = map(patterns.factors, pattern)
    weighted, biased = _axes_of(weight), _axes_of(bias)
    if str(weight).split() != weighted or ELLIPSIS in weighted:
        raise PatternError(f'the weight\'s shape "{weight}" may hold only names')
    if number := next(filter(str.isdecimal, left + right + weighted), None):
        raise PatternError(
            f"it takes no number such as {number}", "name the axis, and pass its size"
        )
    if (ELLIPSIS in left) != (ELLIPSIS in right):
        raise PatternError("only one side has `...`")
    for names, among, problem in (
        (right, left + weighted, "neither the left side nor the weight has `{}`"),
        (weighted, left + right, "only the weight has `{}`"),
        (biased, right, "the bias has `{}`, and the right side does not"),
        (weighted + biased, given, "the size of `{}` is not given"),
    ):
        if stray := [name for name in names if name not in among]:
            raise PatternError(problem.format(stray[0]))
    patterns.require_used(given, left + weighted)
    patterns.require_inferable(pattern.left, given)
    return pattern


def _axes_of(shape: object) -> list[str]:
    return patterns.factors(patterns.parse_side(shape)) if isinstance(shape, str) else []


def weight_shapes(
    text: str, weight: object, bias: object, sizes: Mapping[str, Size]
) -> list[list[Size | int]]:
    shapes: list[list[Size | int]] = [[sizes[name] for name in _axes_of(weight)]]
    if bias is not None:
        output = (name for name in _axes_of(patterns.halves(text)[1]) if name != ELLIPSIS)
        shapes.append([sizes[name] if name in _axes_of(bias) else 1 for name in output])
    return shapes


def _mix(c: Call) -> Tensor:
    with axes.reading(c, "mix", c["pattern"], c["tensor"]) as text:
        left, right = parse(text, c["weight_shape"], c["bias_shape"], c["axes_lengths"])
    x, given = c.tensor("tensor", ["float"]), axes.lengths(c, c["axes_lengths"])
    if all(part == ELLIPSIS or len(part) == 1 for part in left):
        # With no axis to split, only the weight holds the input to any size.
        given = {name: given[name] for name in _axes_of(c["weight_shape"])}
    return x.with_shape(axes.built(c, right, axes.bound(c, left, x, given)))


_PARAMETERS = "tensor pattern weight_shape bias_shape **axes_lengths"
# It is no function that anyone can call, so it is not in the table of rules.
MIX = Rule("EinMix", _mix, own_signature=catalogue.parse_signature(_PARAMETERS.split()))
