"""Distribution strategies, as plain code and replicas see them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mathflow.frontend.library import implements
from mathflow.frontend.library.training import for_each_source
from mathflow.frontend.state.store import UNBOUND
from mathflow.frontend.state.values import (
    Invocation,
    Method,
    Special,
    Value,
)
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator


@dataclass(frozen=True)
class ReplicaContext(Special):
    def attribute(self, ev: Evaluator, name: str) -> Value:
        if name == "all_reduce":
            return Method(
                lambda ev, call, context, reduce_op, value, options=None: for_each_source(
                    ev, call, value, ()
                ),
                self,
            )
        known = {
            "num_replicas_in_sync": Size.fresh(),
            "replica_id_in_sync_group": Tensor.of(dtypes.INT32),
        }
        return known.get(name, UNBOUND)


@implements("tf.distribute.get_replica_context")
def _replica_context(ev: Evaluator, call: Invocation) -> Value:
    return ReplicaContext()


@dataclass(frozen=True)
class Strategy(Special):
    def attribute(self, ev: Evaluator, name: str) -> Value:
        return Size.fresh() if name == "num_replicas_in_sync" else UNBOUND


@implements(
    "tf.distribute.get_strategy",
    "tf.distribute.MirroredStrategy",
    "tf.distribute.OneDeviceStrategy",
)
def _strategy(ev: Evaluator, call: Invocation, /, *args: Value, **kwargs: Value) -> Value:
    return Strategy()
