"""`tf.data` pipelines."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mathflow.frontend.library.common import as_size
from mathflow.frontend.library.registry import implements
from mathflow.frontend.library.tf import nest
from mathflow.frontend.semantics import calls, containers
from mathflow.frontend.state.values import Invocation, List, Special, Value
from mathflow.ops.literals import Repeated
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Shape, Tensor

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator

_KEEP_ELEMENTS = ("shuffle", "repeat", "take", "skip", "cache", "prefetch", "shard")


@dataclass(frozen=True, eq=False)
class Dataset(Special):
    element: Value

    def items(self, ev: Evaluator) -> Repeated:
        # In a graph, only AutoGraph can loop over a dataset.
        ev.needs_autograph = ev.frame.context.branches_on_tensors = True
        return Repeated(self.element, Size.fresh())


def _reshaped(ev: Evaluator, element: Value, change: Callable[[Shape], Shape]) -> Value:
    found = list(containers.leaves(element))
    if not all(isinstance(leaf, Tensor) and leaf.rank is not None for leaf in found):
        return NotImplemented

    def changed(leaf: Value) -> Value:
        return leaf.with_shape(change(leaf.shape)) if isinstance(leaf, Tensor) else leaf

    return Dataset(containers.map_leaves(ev, element, changed))


@implements("tf.data.Dataset.from_tensor_slices")
def _slices(ev: Evaluator, call: Invocation, tensors: Value) -> Value:
    # A list is one tensor here, where a tuple or a dict is several.
    if any(isinstance(part, List) for part in (tensors, *containers.parts(tensors))):
        return NotImplemented
    return _reshaped(ev, tensors, lambda shape: shape[1:])


@implements("tf.data.Dataset.range")
def _range(ev: Evaluator, call: Invocation, *bounds: Value) -> Value:
    calls.show(ev, bounds)
    return Dataset(Tensor.of(dtypes.INT64))


@implements(*(f"Dataset.{name}" for name in _KEEP_ELEMENTS))
def _same_elements(
    ev: Evaluator, call: Invocation, dataset: Dataset, /, *args: Value, **kwargs: Value
) -> Value:
    calls.show(ev, call.values)
    return dataset


@implements("Dataset.batch")
def _batch(
    ev: Evaluator,
    call: Invocation,
    dataset: Dataset,
    batch_size: Value,
    drop_remainder: Value = False,
    **options: Value,
) -> Value:
    calls.show(ev, batch_size)
    size = as_size(batch_size).loosened() if drop_remainder is True else Size.fresh()
    return _reshaped(ev, dataset.element, lambda shape: (size, *shape))


@implements("Dataset.map")
def _map(
    ev: Evaluator,
    call: Invocation,
    dataset: Dataset,
    map_func: Value,
    num_parallel_calls: Value = None,
    **options: Value,
) -> Value:
    element = dataset.element
    ev.needs_autograph = True
    result = ev.call(map_func, call.passing(*element if isinstance(element, tuple) else [element]))
    result = tuple(containers.parts(result)) if isinstance(result, List) else result
    return _reshaped(ev, nest.as_tensors(ev, result, call.node), lambda shape: shape)
