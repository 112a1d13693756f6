"""Distribution strategies. A value that each replica has is typed as that of one replica."""

from __future__ import annotations

from dataclasses import dataclass

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import containers, tensors
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Dict, Invocation, Value
from mathflow.check.stubs.common import for_each_source, sequence
from mathflow.check.stubs.registry import implements, returning, stands_for
from mathflow.check.stubs.tf.data.dataset import Dataset, reshaped
from mathflow.ops.literals import Repeated
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor


@dataclass(frozen=True)
class Strategy(LibraryObject):
    def attribute(self, ev: Evaluator, name: str) -> Value:
        return {"num_replicas_in_sync": Size.fresh(), "scope": returning(None)}.get(name, UNBOUND)


@dataclass(frozen=True)
class ReplicaContext(LibraryObject):
    def attribute(self, ev: Evaluator, name: str) -> Value:
        known = {
            "num_replicas_in_sync": Size.fresh(),
            "replica_id_in_sync_group": Tensor.of(dtypes.INT32),
        }
        return known.get(name, UNBOUND)


_STRATEGIES = (
    "get_strategy",
    "Strategy",
    "MirroredStrategy",
    "MultiWorkerMirroredStrategy",
    "OneDeviceStrategy",
    "TPUStrategy",
)
stands_for(Strategy(), *(f"tf.distribute.{name}" for name in _STRATEGIES))
stands_for(ReplicaContext(), "tf.distribute.get_replica_context")


@implements("ReplicaContext.all_reduce")
def _all_reduce(
    ev: Evaluator,
    call: Invocation,
    _: ReplicaContext,
    reduce_op: Value,
    value: Value,
    options: Value = None,
) -> Value:
    return for_each_source(ev, value)


@implements("Strategy.run")
def _run(
    ev: Evaluator,
    call: Invocation,
    _: Strategy,
    fn: Value,
    args: Value = (),
    kwargs: Value = None,
    options: Value = None,
) -> Value:
    positional = containers.items(ev, args, call.node)
    named = containers.contents(kwargs) if isinstance(kwargs, Dict) else kwargs or {}
    if not isinstance(positional, tuple) or not isinstance(named, dict):
        return NotImplemented
    return ev.call(fn, call.passing(*positional, **named))


@implements("Strategy.reduce")
def _reduce(
    ev: Evaluator, call: Invocation, _: Strategy, reduce_op: Value, value: Value, axis: Value
) -> Value:
    def reduced(leaf: Value) -> Value:
        total = tensors.apply_named(
            ev, "tf.reduce_sum", call.passing(leaf, () if axis is None else axis)
        )
        # The mean of integers is a float.
        if isinstance(total, Tensor) and total.dtype.kind == "int" and reduce_op != "SUM":
            return total.with_dtype(dtypes.ANY)
        return total

    return containers.map_leaves(ev, value, reduced)


@implements("Strategy.experimental_local_results")
def _local_results(ev: Evaluator, call: Invocation, _: Strategy, value: Value) -> Value:
    return sequence(ev, Repeated(value, Size.fresh()), "tuple")


@implements("Strategy.experimental_distribute_dataset")
def _distribute(ev: Evaluator, call: Invocation, _: Strategy, dataset: Value) -> Value:
    if not isinstance(dataset, Dataset):
        return NotImplemented
    share = Size.fresh()
    return Dataset(reshaped(ev, dataset.element, lambda shape: (share, *shape[1:])))
