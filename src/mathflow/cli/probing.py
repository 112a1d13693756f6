"""Showing a rule by applying it to a call with named sizes, so that the two cannot disagree."""

import itertools
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import replace
from inspect import BoundArguments, Parameter
from typing import NamedTuple

from mathflow.cli.sample_calls import SAMPLE_CALLS
from mathflow.ops.registry import Rule
from mathflow.ops.values import Problem, UnknownResult
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size
from mathflow.shapes.solver import Requirement, Solver
from mathflow.shapes.tensor import Tensor

_MOST_TRIALS = 2000
_RANKS = (2, 1, 4, 3, 0, 5)
_DTYPES = ("float32", "int32", "complex64", "string", "bool")
# Values to try for the parameters that are not plain tensors, by the last word of their names.
_SETTINGS: dict[str, list[object]] = {
    "axis dim": [0],
    "axes": [1, [0]],
    "strides stride rate ksize": [2, 1, [1, 2, 2, 1], [2, 2], [1] * 5, 0.5],
    "size sizes dilations rates": [2, 1, [1, 2, 2, 1], [2, 2]],
    "padding": ["SAME"],
    "paddings crops": [[[1, 1], [1, 1]]],
    "shape multiples begin end seed": [[2, 3], [2, 2], [2, 4, 3], [2, 4, 4, 3], [2, 4, 4, 4, 3]],
    "dtype type": [dtypes.FLOAT32, dtypes.INT32],
    "equation": ["ij,jk->ik"],
    "format": ["NHWC"],
    "pattern rewrite template": ["{}"],
    "splits depth num segments samples length step rows classes height width buckets": [2],
    "key": [[1, 2]],
}
_INTEGERS = ("indices", "ids", "labels", "targets", "lengths", "idx")
_LISTS = ("values", "inputs", "list", "tensors", "coeffs")


class Example(NamedTuple):
    arguments: dict[str, object]
    result: object
    requirements: list[Requirement]


def example(rule: Rule) -> Example | None:
    """Find a call that the rule accepts."""
    if rule.name in SAMPLE_CALLS:
        return _apply(rule, SAMPLE_CALLS[rule.name])
    empty, parameters = Parameter.empty, rule.signature.parameters.values()
    needed = (p for p in parameters if p.default is empty or p.name in ("labels", "logits"))
    required = [p for p in needed if p.kind is not p.VAR_KEYWORD]
    for dtype in map(dtypes.BY_NAME.__getitem__, _DTYPES):
        choices = [list(_candidates(p, _letter(i), dtype)) for i, p in enumerate(required)]
        for values in itertools.islice(_simplest_first(choices), _MOST_TRIALS):
            if found := _apply(rule, {p.name: v for p, v in zip(required, values, strict=True)}):
                return found
    return None


def accepted_dtypes(rule: Rule, call: Example) -> list[DType]:
    """Return the dtypes that the rule accepts for the call's first tensor, or else as `dtype`."""
    flat = [t for v in call.arguments.values() for t in (v if isinstance(v, list | tuple) else [v])]
    kinds = [value.dtype for value in flat if isinstance(value, Tensor)]
    own = min(kinds, key=lambda kind: kind in (dtypes.INT32, dtypes.INT64), default=None)

    def retyped(value: object, dtype: DType) -> object:
        if isinstance(value, list | tuple):
            return type(value)(retyped(item, dtype) for item in value)
        if isinstance(value, Tensor) and value.dtype == own:
            return replace(value, dtype=dtype)
        return value

    def varied(dtype: DType) -> dict[str, object]:
        if own is None:
            return call.arguments | {"dtype": dtype}
        return {name: retyped(value, dtype) for name, value in call.arguments.items()}

    if own is None and "dtype" not in rule.signature.parameters:
        return []
    return [dtype for dtype in dtypes.BY_NAME.values() if _apply(rule, varied(dtype))]


def _letter(index: int) -> str:
    return chr(ord("A") + 2 * index % 26)


def _candidates(parameter: Parameter, letter: str, dtype: DType) -> Iterator[object]:
    word = parameter.name.rpartition("_")[2]

    def tensor(kind: DType, rank: int, name: str = letter) -> Tensor:
        # Flexible sizes, so that what the rule demands of them comes out as requirements.
        return Tensor.of(kind, [Size.fresh(f"{name}{axis}") for axis in range(rank)])

    pair = [tensor(dtype, 2), tensor(dtype, 2, chr(ord(letter) + 1))]
    if parameter.kind is parameter.VAR_POSITIONAL:
        yield tuple(pair)
        return
    if parameter.name.startswith("sp_"):
        sparse = [replace(matrix, form="sparse") for matrix in pair]
        yield from (sparse[0], sparse)
    if word == "indices":
        yield from (tensor(dtypes.INT32, 1), Tensor.of(dtypes.INT32, [Size.fresh(f"{letter}0"), 2]))
    for words, values in _SETTINGS.items():
        if word in words.split():
            yield from values
            return
    if word in _LISTS:
        yield pair
    for kind in [dtypes.INT32, dtype] if word in _INTEGERS else [dtype, dtypes.INT32]:
        yield from (tensor(kind, rank) for rank in _RANKS)
    yield from (2, 0.5, pair, tensor(dtypes.BOOL, 2))


def _simplest_first(choices: list[list[object]]) -> Iterator[list[object]]:
    """Yield every combination, in the order of how far it lies down the lists."""

    def summing_to(total: int, rest: list[list[object]]) -> Iterator[list[object]]:
        if not rest:
            yield from [[]] if total == 0 else []
            return
        for index, value in enumerate(rest[0][: total + 1]):
            yield from ([value, *others] for others in summing_to(total - index, rest[1:]))

    for total in range(sum(map(len, choices)) + 1):
        yield from summing_to(total, choices)


def _apply(rule: Rule, arguments: dict[str, object]) -> Example | None:
    solver, bound = Solver(), BoundArguments(rule.signature, OrderedDict(arguments))
    try:
        result = rule.infer(rule.bind(bound.args, bound.kwargs, solver))
    except (Problem, UnknownResult):
        return None
    return Example(arguments, result, list(dict.fromkeys(solver.requirements)))
