"""The functions of einops, on tensors and on NumPy's arrays."""

from __future__ import annotations

from string import ascii_letters
from typing import Any

from mathflow import diagnostics
from mathflow.ops import costs
from mathflow.ops.call import Call, Slot
from mathflow.ops.einops import axes, patterns
from mathflow.ops.einops.patterns import PatternError, Side
from mathflow.ops.registry import delegate, rule
from mathflow.ops.rules.products import PRODUCT_DTYPES, contracted, einsum_cost
from mathflow.ops.values import Repeated, Result, UnknownResult
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.einsum import ELLIPSIS, Equation, Term
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Shape, Tensor, count_of, format_shape


@rule("einops.rearrange", cost=costs.free, parameters="tensor pattern **axes_lengths")
def rearrange(c: Call) -> Tensor:
    return _transformed(c, "rearrange", "rearrange")


@rule("einops.repeat", cost=costs.free, parameters="tensor pattern **axes_lengths")
def repeat(c: Call) -> Tensor:
    return _transformed(c, "repeat", "repeat")


@rule("einops.reduce", cost=costs.per_input, parameters="tensor pattern reduction **axes_lengths")
def reduce(c: Call) -> Tensor:
    if not isinstance(c["reduction"], str):
        raise UnknownResult(f"{c.name} has no rule for a reduction that is not given by its name")
    return _transformed(c, "reduce", c["reduction"])


def _transformed(c: Call, verb: str, operation: str) -> Tensor:
    """The left side names the axes of the tensor, and the right side builds the result's."""
    with axes.reading(c, verb, c["pattern"], c["tensor"]) as text:
        left, right = patterns.parse(text, operation, c["axes_lengths"])
    x, is_array = _stacked(c)
    sizes = axes.bound(c, left, x, axes.lengths(c, c["axes_lengths"]))
    dropped = [each for each in patterns.factors(left) if each not in patterns.names(right)]
    is_reduced = any(each != ELLIPSIS or sizes[each] for each in dropped)
    dtype = _reduced_dtype(c, x, operation, is_array) if is_reduced else x.dtype
    return axes.like(is_array, Tensor(dtype, axes.built(c, right, sizes)))


def _stacked(c: Call) -> tuple[Tensor, bool]:
    """Read a tensor, or a list that stands for its items stacked. Tell whether it is an array."""
    given = c["tensor"]
    items = (
        given if isinstance(given, list) else [given.item] if isinstance(given, Repeated) else []
    )
    if items and all(isinstance(item, Tensor) for item in items):
        is_array = axes.are_arrays(*items)
        stack = delegate(c, "tf.stack", given)
        assert isinstance(stack, Tensor)
        return stack, is_array
    return _tensors(c, ["tensor"])[0], axes.are_arrays(given)


def _tensors(c: Call, slots: list[Slot]) -> list[Tensor]:
    tensors = c.tensors(*slots)
    # einops takes no Python data, so a model's literal arrays must be converted for it.
    c.lifts |= {slot: tensors[0].dtype for slot in slots if not isinstance(c[slot], Tensor)}
    return tensors


def _reduced_dtype(c: Call, x: Tensor, reduction: str, is_array: bool) -> DType:
    if reduction == "mean" and not x.dtype.generic and x.dtype.kind != "float":
        problem = f'"mean" needs floats, not {x.dtype}'
        c.fail(problem, code=diagnostics.DTYPE, fix="convert it to a float dtype first")
    if not is_array:
        delegate(c, f"tf.reduce_{reduction}", x.with_shape([2]))
    elif reduction in ("any", "all"):
        return dtypes.BOOL
    elif reduction in ("sum", "prod") and x.dtype.kind in ("int", "bool"):
        # NumPy widens these, by the platform.
        return dtypes.ANY
    return x.dtype


def _einsum_cost(work: costs.Work) -> Size:
    *operands, text = work.arguments["tensors_and_pattern"]
    equation = _equation(text)
    names = dict.fromkeys(name for term in equation.inputs for name in term)
    letters = dict(zip(names, ascii_letters, strict=False)) | {ELLIPSIS: ELLIPSIS}
    *inputs, output = (
        tuple(map(letters.__getitem__, t)) for t in (*equation.inputs, equation.output)
    )
    written = str(Equation(tuple(inputs), output))
    return einsum_cost(costs.Work((written, tuple(operands)), work.arguments, work.result))


@rule("einops.einsum", cost=_einsum_cost, parameters="*tensors_and_pattern")
def einsum(c: Call) -> Tensor:
    """It is `tf.einsum` with words for labels, and with the pattern last."""
    *given, last = c["tensors_and_pattern"] or [None]
    if not given or isinstance(last, Tensor):
        c.fail("it takes the tensors, and then the pattern")
    with axes.reading(c, "multiply", last, given) as text:
        equation = _equation(text)
    if axes.are_arrays(*given):
        raise UnknownResult(f"{c.name} has no rule for NumPy's arrays")
    operands = _tensors(c, c.items("tensors_and_pattern")[:-1])
    c.allow(operands[0].dtype, PRODUCT_DTYPES)
    return contracted(c, equation, operands)


def _equation(text: str) -> Equation:
    left, right = patterns.halves(text)
    sides = [
        patterns.parse_side(x, allows_blank=True, allows_repeats=True) for x in left.split(",")
    ]
    inputs, output = tuple(map(_term, sides)), _term(patterns.parse_side(right, allows_blank=True))
    for name in output:
        if name != ELLIPSIS and not any(name in term for term in inputs):
            raise PatternError(f"`{name}` is an axis of the right side only")
    return Equation(inputs, output)


def _term(side: Side) -> Term:
    for part in side:
        if part == (ELLIPSIS,):
            raise UnknownResult("einops.einsum has no rule for `(...)`")
        if isinstance(part, tuple) and (len(part) != 1 or part[0].isdecimal()):
            problem = f"it takes only names and `...`, not `{patterns.format_group(part)}`"
            raise PatternError(problem, "split or join the axes with `rearrange`")
    return tuple(patterns.names(side))


@rule("einops.pack", cost=costs.free, parameters="tensors pattern")
def pack(c: Call) -> Any:
    """What each tensor has under `*` becomes one axis, along which they are joined."""
    with axes.reading(c, "pack", c["pattern"], c["tensors"]) as text:
        before, after = patterns.parse_packing(text)
    if not isinstance(c["tensors"], list | tuple) or not c["tensors"]:
        raise UnknownResult(f"{c.name} needs to know each of the tensors")
    is_array, tensors = axes.are_arrays(*c["tensors"]), _tensors(c, c.items("tensors"))
    side: Side = (*((name,) for name in before), ELLIPSIS, *((name,) for name in after))
    sizes, packed = dict[str, Size](), list[Shape]()
    for tensor in tensors:
        pairs, middle = axes.matched(c, side, tensor)
        packed.append(middle)
        for (name,), size in pairs:
            sizes[name] = c.equal(sizes.get(name, size), size, f"for `{name}`, sizes")
    total = sum(map(count_of, packed), Size.of(0))
    shape = [*map(sizes.__getitem__, before), total, *map(sizes.__getitem__, after)]
    return axes.like(is_array, tensors[0].with_shape(shape)), packed


@rule("einops.unpack", cost=costs.free, parameters="tensor packed_shapes pattern")
def unpack(c: Call) -> Result:
    """The axis under `*` is cut into a piece for each shape, of which one size may be -1."""
    with axes.reading(c, "unpack", c["pattern"], c["tensor"]) as text:
        before, after = patterns.parse_packing(text)
    x, at = _tensors(c, ["tensor"])[0], len(before)
    sizes = c.exactly(x, at + 1 + len(after), "the tensor")
    shapes = [c.vector(slot) for slot in c.items("packed_shapes")]
    listed = ", ".join(map(format_shape, shapes))
    if sum(shape.count(Size.of(-1)) for shape in shapes) > 1:
        c.fail(f"the shapes {listed} have more than one -1")
    if any(isinstance(a, Size) and any(s.signed for s in a.symbols) for s in shapes for a in s):
        raise UnknownResult(f"{c.name} needs to know which of the sizes is -1")
    rest = sizes[at] - sum(count_of(shape) for shape in shapes if -1 not in shape)
    if not any(-1 in shape for shape in shapes):
        if shapes:
            c.equal(sizes[at], sizes[at] - rest, f"for `*` and the shapes {listed}, sizes")
    else:
        c.at_least(rest, 0, f"what the shapes {listed} leave for -1")
        shapes = [_filled(c, shape, rest) if -1 in shape else shape for shape in shapes]
    is_array = axes.are_arrays(c["tensor"])
    return [axes.like(is_array, x.with_shape([*sizes[:at], *s, *sizes[at + 1 :]])) for s in shapes]


def _filled(c: Call, shape: Shape, count: Size) -> Shape:
    size = c.divide(count, count_of(axis for axis in shape if axis != -1), "the remaining size")
    return tuple(size if axis == -1 else axis for axis in shape)
