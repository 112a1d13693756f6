"""The arithmetic operations of one call: the leading term, with a multiply-add as two.

An elementwise function counts as one for each element, and moving data as none. Each rule names
its cost, which is one of these or a function beside the rule.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from mathflow.ops import literals
from mathflow.ops.values import Problem, UnknownResult
from mathflow.shapes.size import Size
from mathflow.shapes.solver import Solver
from mathflow.shapes.tensor import Shape, Tensor, count_of, take_last


@dataclass(frozen=True, slots=True)
class Work:
    """A call that its rule has accepted. For a layer, `arguments` includes the settings."""

    inputs: tuple[object, ...]
    arguments: Mapping[str, Any]
    result: object
    weights: Mapping[str, Tensor] = field(default_factory=dict)

    @property
    def input(self) -> Tensor:
        return _first(self.inputs)

    @property
    def output(self) -> Tensor:
        return _first(self.result)

    @property
    def kernels(self) -> dict[str, Tensor]:
        return {path: w for path, w in self.weights.items() if path.endswith("kernel")}


# Raises `UnknownResult` if the types do not tell the count.
Cost: TypeAlias = Callable[[Work], Size]


def operations(cost: Cost | None, work: Work) -> Size | None:
    try:
        return cost(work) if cost else None
    except (UnknownResult, Problem):
        return None


def free(_: Work) -> Size:
    return Size.of(0)


def per_result(work: Work) -> Size:
    return sum((tensor.count for tensor in tensors_in(work.result)), Size.of(0))


def per_input(work: Work) -> Size:
    return work.input.count


def kernels_per_input(work: Work) -> Size:
    """A layer applies each of its kernels once at each position of its input."""
    return _kernels_over(work, work.input)


def kernels_per_result(work: Work) -> Size:
    return _kernels_over(work, work.output)


def _kernels_over(work: Work, tensor: Tensor) -> Size:
    if not work.kernels:
        raise UnknownResult
    first = work.arguments.get("data_format") == "channels_first"
    numbers = sum((kernel.count for kernel in work.kernels.values()), Size.of(0))
    return 2 * numbers * positions(tensor.shape, channels_first=first)


def positions(shape: Shape, *, channels_first: bool = False) -> Size:
    """Count the elements of a shape, leaving out its axis of channels."""
    return count_of(shape[:1] + shape[2:] if channels_first else last_axes(shape, 1)[0])


def shape_of(value: object) -> Shape:
    return (value if isinstance(value, Tensor) else literals.describe(value, Solver())).shape


def last_axes(shape: Shape, count: int) -> tuple[Shape, tuple[Size, ...]]:
    if (split := take_last(shape, count)) is None:
        raise UnknownResult
    return split


def tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def _first(value: object) -> Tensor:
    if (tensor := next(tensors_in(value), None)) is None:
        raise UnknownResult
    return tensor
