"""`tf.data` pipelines."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import containers, opaque
from mathflow.check.state.values import Dict, External, Invocation, List, Value
from mathflow.check.stubs.common import as_size
from mathflow.check.stubs.registry import implements
from mathflow.check.stubs.tf import nest
from mathflow.ops.literals import Repeated
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Shape, Tensor

_KEEP_ELEMENTS = ("shuffle", "repeat", "take", "skip", "cache", "prefetch", "shard", "with_options")


@dataclass(frozen=True, eq=False)
class Dataset(LibraryObject):
    element: Value

    def items(self, ev: Evaluator) -> Repeated:
        return Repeated(self.element, Size.fresh())


def reshaped(ev: Evaluator, element: Value, change: Callable[[Shape], Shape]) -> Value:
    found = list(containers.leaves(element))
    if not all(
        isinstance(leaf, Tensor) and leaf.rank is not None and leaf.form not in ("ragged", "sparse")
        for leaf in found
    ):
        return NotImplemented

    def changed(leaf: Value) -> Value:
        return leaf.with_shape(change(leaf.shape)) if isinstance(leaf, Tensor) else leaf

    return Dataset(containers.map_leaves(ev, element, changed))


def _converted(ev: Evaluator, call: Invocation, structure: Value) -> Value:
    """Convert the parts of an element. A list is one tensor here, and a tuple or a dict several."""
    if isinstance(structure, tuple):
        return tuple(_converted(ev, call, part) for part in structure)
    if isinstance(structure, Dict) and isinstance(held := containers.contents(structure), dict):
        return containers.new_dict(ev, {key: _converted(ev, call, v) for key, v in held.items()})
    if not isinstance(structure, List):
        return nest.as_tensors(ev, structure, call.node)
    with ev.quietly():
        return ev.call(External("tf.convert_to_tensor"), call.passing(structure))


@implements("tf.data.Dataset.from_tensor_slices")
def _slices(ev: Evaluator, call: Invocation, tensors: Value) -> Value:
    return reshaped(ev, _converted(ev, call, tensors), lambda shape: shape[1:])


@implements("tf.data.Dataset.from_tensors")
def _of_elements(ev: Evaluator, call: Invocation, tensors: Value) -> Value:
    return reshaped(ev, _converted(ev, call, tensors), lambda shape: shape)


@implements("tf.data.Dataset.from_generator")
def _generated(
    ev: Evaluator,
    call: Invocation,
    generator: Value,
    *,
    output_signature: Value,
    args: Value = None,
) -> Value:
    with ev.quietly():
        opaque.call(ev, generator, call)
    return _of_elements(ev, call, output_signature)


@implements("tf.data.Dataset.zip")
def _zip(ev: Evaluator, call: Invocation, *datasets: Value) -> Value:
    def element(leaf: Value) -> Value:
        return leaf.element if isinstance(leaf, Dataset) else leaf

    given = datasets[0] if len(datasets) == 1 else datasets
    return _of_elements(ev, call, containers.map_leaves(ev, given, element))


@implements("tf.data.Dataset.range")
def _range(ev: Evaluator, call: Invocation, *bounds: Value) -> Value:
    return Dataset(Tensor.of(dtypes.INT64))


@implements(*(f"Dataset.{name}" for name in _KEEP_ELEMENTS))
def _same_elements(
    ev: Evaluator, call: Invocation, dataset: Dataset, /, *args: Value, **kwargs: Value
) -> Value:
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
    size = as_size(batch_size).loosened() if drop_remainder is True else Size.fresh()
    return reshaped(ev, dataset.element, lambda shape: (size, *shape))


@implements("Dataset.map")
def _map(
    ev: Evaluator,
    call: Invocation,
    dataset: Dataset,
    map_func: Value,
    num_parallel_calls: Value = None,
    **options: Value,
) -> Value:
    result = _on_element(ev, call, map_func, dataset)
    result = tuple(containers.parts(result)) if isinstance(result, List) else result
    return _of_elements(ev, call, result)


def _on_element(ev: Evaluator, call: Invocation, function: Value, dataset: Dataset) -> Value:
    element = dataset.element
    return ev.call(function, call.passing(*element if isinstance(element, tuple) else [element]))


@implements("Dataset.filter")
def _filter(ev: Evaluator, call: Invocation, dataset: Dataset, predicate: Value) -> Value:
    _on_element(ev, call, predicate, dataset)
    return dataset


@implements("Dataset.flat_map", "Dataset.interleave")
def _flat_map(
    ev: Evaluator, call: Invocation, dataset: Dataset, map_func: Value, **options: Value
) -> Value:
    inner = _on_element(ev, call, map_func, dataset)
    return inner if isinstance(inner, Dataset) else NotImplemented


@implements("Dataset.enumerate")
def _enumerate(ev: Evaluator, call: Invocation, dataset: Dataset, start: Value = 0) -> Value:
    return Dataset((Tensor.of(dtypes.INT64), dataset.element))


@implements("Dataset.padded_batch")
def _padded_batch(
    ev: Evaluator,
    call: Invocation,
    dataset: Dataset,
    batch_size: Value,
    *,
    padding_values: Value = None,
    drop_remainder: Value = False,
) -> Value:
    return _batch(ev, call, dataset, batch_size, drop_remainder)


@implements("Dataset.get_single_element")
def _single(ev: Evaluator, call: Invocation, dataset: Dataset) -> Value:
    return dataset.element


@implements("Dataset.cardinality")
def _cardinality(ev: Evaluator, call: Invocation, dataset: Dataset) -> Value:
    return Tensor.of(dtypes.INT64)


@implements("Dataset.unbatch")
def _unbatch(ev: Evaluator, call: Invocation, dataset: Dataset) -> Value:
    return reshaped(ev, dataset.element, lambda shape: shape[1:])


@implements("Dataset.reduce")
def _reduce(
    ev: Evaluator, call: Invocation, dataset: Dataset, initial_state: Value, reduce_func: Value
) -> Value:
    start = nest.without_contents(ev, _converted(ev, call, initial_state), call.node)
    result = nest.as_tensors(
        ev, ev.call(reduce_func, call.passing(start, dataset.element)), call.node
    )
    # The state may change its shape.
    settled = list(containers.leaves(start)) == list(containers.leaves(result))
    return start if settled else NotImplemented
