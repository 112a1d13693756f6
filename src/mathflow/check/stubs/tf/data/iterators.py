"""Reading a dataset one element at a time."""

from __future__ import annotations

from dataclasses import replace

from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import branches, containers
from mathflow.check.state.values import Invocation, Value
from mathflow.check.stubs.registry import implements
from mathflow.check.stubs.tf.data.dataset import Dataset, DatasetIterator
from mathflow.ops.values import Unknown
from mathflow.shapes.tensor import Tensor


@implements("Dataset.as_numpy_iterator")
def _as_arrays(ev: Evaluator, call: Invocation, dataset: Dataset) -> Value:
    def as_array(leaf: Value) -> Value:
        if not isinstance(leaf, Tensor) or (leaf.dtype.kind == "string" and not leaf.shape):
            return Unknown()
        return replace(leaf, form="numpy", classes=None)

    of_arrays = dataset.changed(lambda element: containers.map_leaves(ev, element, as_array))
    return DatasetIterator(ev.store.new((True,)), of_arrays)


@implements("Dataset.__iter__")
def _iterator(ev: Evaluator, call: Invocation, dataset: Dataset) -> Value:
    return dataset.iterator(ev) or NotImplemented


@implements("DatasetIterator.__next__", "DatasetIterator.next", "DatasetIterator.get_next")
def _next(ev: Evaluator, call: Invocation, iterator: DatasetIterator) -> Value:
    # One from outside has been advanced by code that is not seen here.
    is_new = iterator.state(1) == (True,) and iterator.cell.store is ev.store
    ends = iterator.dataset.ends(ev, call.node) if is_new else None
    iterator.forget(ev)
    return branches.resolve(ev, ends[0]) if ends else iterator.any_element(ev)
