"""`tf.random.Generator`."""

from __future__ import annotations

from dataclasses import dataclass

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import containers, tensors
from mathflow.check.state.values import Invocation, Value
from mathflow.check.stubs.common import as_size
from mathflow.check.stubs.registry import implements, stands_for
from mathflow.shapes import dtypes


@dataclass(frozen=True)
class RandomGenerator(LibraryObject):
    pass


_MAKERS = ("", ".from_seed", ".from_state", ".from_key_counter", ".from_non_deterministic_state")
stands_for(RandomGenerator(), *(f"tf.random.Generator{factory}" for factory in _MAKERS))
stands_for(RandomGenerator(), "tf.random.get_global_generator")


@implements("RandomGenerator.split")
def _split(ev: Evaluator, call: Invocation, generator: RandomGenerator, count: Value = 1) -> Value:
    return containers.new_list(ev, containers.repeat(ev, (generator,), as_size(count)))


@implements("RandomGenerator.make_seeds")
def _make_seeds(ev: Evaluator, call: Invocation, _: RandomGenerator, count: Value = 1) -> Value:
    return tensors.apply_named(ev, "tf.zeros", call.passing((2, count), dtypes.INT64))


@implements("RandomGenerator.*")
def _draw(ev: Evaluator, call: Invocation, path: str) -> Value:
    name = path.removeprefix("RandomGenerator.")
    if name not in ("normal", "uniform", "truncated_normal"):
        return NotImplemented
    return tensors.apply_named(ev, f"tf.random.{name}", call.passing(*call.args[1:], **call.kwargs))
