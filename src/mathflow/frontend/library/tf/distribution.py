"""Distribution strategies, as plain code and replicas see them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mathflow.frontend.library.common import for_each_source
from mathflow.frontend.library.registry import implements, stands_for
from mathflow.frontend.state.store import UNBOUND
from mathflow.frontend.state.values import Invocation, Special, Value
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator


@dataclass(frozen=True)
class Strategy(Special):
    def attribute(self, ev: Evaluator, name: str) -> Value:
        return Size.fresh() if name == "num_replicas_in_sync" else UNBOUND


@dataclass(frozen=True)
class ReplicaContext(Special):
    def attribute(self, ev: Evaluator, name: str) -> Value:
        known = {
            "num_replicas_in_sync": Size.fresh(),
            "replica_id_in_sync_group": Tensor.of(dtypes.INT32),
        }
        return known.get(name, UNBOUND)


_STRATEGIES = ("get_strategy", "Strategy", "MirroredStrategy", "OneDeviceStrategy")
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
