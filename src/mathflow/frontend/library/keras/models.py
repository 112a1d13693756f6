"""Sequential and functional models."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mathflow.frontend.library.common import shape_of
from mathflow.frontend.library.keras import training
from mathflow.frontend.library.registry import implements
from mathflow.frontend.semantics import branches, containers, loops
from mathflow.frontend.state import joins
from mathflow.frontend.state.values import Invocation, List, Special, Value
from mathflow.ops.checks import Checks
from mathflow.ops.values import Refusal, Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size, Symbol
from mathflow.shapes.tensor import Batch, Tensor

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator
    from mathflow.frontend.state.joins import Joiner


@implements("tf.keras.Input", "tf.keras.layers.Input")
def _input(
    ev: Evaluator,
    call: Invocation,
    shape: Value,
    batch_size: Value = None,
    dtype: Value = None,
    **options: Value,
) -> Value:
    kind = dtypes.FLOAT32 if dtype is None else dtypes.from_name(str(dtype)) or dtypes.ANY
    return Tensor(kind, (Size.fresh(), *shape_of(ev, shape, call.node)))


@implements("tf.keras.layers.InputLayer")
def _input_layer(
    ev: Evaluator,
    call: Invocation,
    shape: Value = None,
    input_shape: Value = None,
    **options: Value,
) -> Value:
    return _input(ev, call, input_shape if shape is None else shape, dtype=options.get("dtype"))


def accept(ev: Evaluator, declared: Tensor, given: Value, call: Invocation) -> Value:
    """Hold an input to a model's `Input`, and convert it as Keras does."""
    if not isinstance(given, Tensor) or declared.rank is None:
        return given
    checks = Checks("the model", ev.solver)
    checks.subject = f"the Keras model takes {declared}, but is given {given}"
    shape = given.shape
    # Keras adds or drops a last axis of size 1 to make the ranks agree.
    if given.rank == declared.rank + 1 and shape[-1] == 1:
        shape = shape[:-1]
    elif given.rank == declared.rank - 1 and declared.shape[-1] == 1:
        shape = (*shape, Size.of(1))
    expected = tuple(
        a.loosened() if isinstance(a, Size) and not _is_open(a) else Size.fresh()
        for a in declared.shape
    )
    try:
        sizes = checks.exactly(shape, declared.rank, "it")
        checks.same_shape(
            sizes,
            tuple(
                s if _is_open(d) else e
                for s, d, e in zip(sizes, declared.shape, expected, strict=True)
            ),
        )
    except Refusal as refusal:
        return ev.refuse(call.node, refusal)
    return Tensor(declared.dtype, sizes)


def _is_open(axis: Size | Batch) -> bool:
    return str(axis) == "None"


@dataclass(eq=False)
class Sequential(Special):
    members: List

    def attribute(self, ev: Evaluator, name: str) -> Value:
        if name in ("call", "__call__"):
            return self
        if name == "layers":
            held = containers.contents(self.members)
            plain = (
                tuple(m for m in held if not isinstance(m, Tensor))
                if isinstance(held, tuple)
                else None
            )
            return self.members if plain is None else containers.new_list(ev, plain)
        return training.common_attribute(ev, name)

    def share(self) -> None:
        joins.share(self.members)

    def join(self, other: Special, joiner: Joiner) -> Special | None:
        assert isinstance(other, Sequential)
        members = joiner.join(self.members, other.members)
        return (
            self
            if members is self.members
            else Sequential(members)
            if isinstance(members, List)
            else None
        )

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        if not call.args or isinstance(containers.contents(self.members), Unknown):
            return NotImplemented
        flowing = ev.store.new(call.args[0])
        flowing.name = "the input of each layer"

        def step(member: Value) -> bool:
            x = branches.resolve(ev, flowing.value)
            ev.store.write(
                flowing,
                accept(ev, member, x, call)
                if isinstance(member, Tensor)
                else ev.call(member, call.passing(x)),
            )
            return True

        loops.each_item(ev, call.node, self.members, step)
        return branches.resolve(ev, flowing.value)


@implements("tf.keras.Sequential")
def _sequential(ev: Evaluator, call: Invocation, layers: Value = None, **options: Value) -> Value:
    held = () if layers is None else containers.items(ev, layers, call.node)
    model = Sequential(containers.new_list(ev, Unknown() if held is None else held))
    if isinstance(held, tuple) and held and isinstance(held[0], Tensor):
        with ev.quietly():
            model.call(ev, call.passing(held[0]))
    return model


@implements("Sequential.get_layer")
def _get_layer(
    ev: Evaluator, call: Invocation, model: Sequential, name: Value = None, index: Value = None
) -> Value:
    members = containers.items(ev, model.attribute(ev, "layers"), call.node)
    for at, member in enumerate(members if isinstance(members, tuple) else ()):
        if at == index or (name is not None and getattr(member, "name", None) == name):
            return member
    return NotImplemented


@implements("Sequential.add")
def _add(ev: Evaluator, call: Invocation, model: Sequential, layer: Value) -> Value:
    containers.extend(ev, model.members, (layer,))
    return None


@dataclass(frozen=True, eq=False)
class Functional(Special):
    """A model made from `Input`s. Their open sizes stand for those of each call."""

    inputs: Value
    outputs: Value

    def attribute(self, ev: Evaluator, name: str) -> Value:
        if name in ("input", "output"):
            return self.inputs if name == "input" else self.outputs
        return training.common_attribute(ev, name)

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        declared, given = (list(containers.leaves(v)) for v in (self.inputs, call.args[:1]))
        if len(declared) != len(given):
            return NotImplemented
        values: dict[Symbol, Size] = {}
        for spec, value in zip(declared, given, strict=True):
            accepted = accept(ev, spec, value, call) if isinstance(spec, Tensor) else None
            if not isinstance(accepted, Tensor) or not isinstance(spec, Tensor):
                ev.used_as_tensor(value, call.node)
                return accepted if isinstance(accepted, Unknown) else NotImplemented
            for name, size in zip(spec.shape, accepted.shape, strict=False):
                if _is_open(name) and isinstance(name, Size) and isinstance(size, Size):
                    values |= dict.fromkeys(name.symbols, size)
        unnamed = {
            s
            for leaf in containers.leaves(self.outputs)
            for s in getattr(leaf, "symbols", ())
            if s.name == "None"
        }
        values = {symbol: Size.fresh() for symbol in unnamed} | values
        return containers.map_sizes(ev, self.outputs, lambda size: size.substitute(values))


@implements("tf.keras.Model")
def _functional(
    ev: Evaluator, call: Invocation, inputs: Value, outputs: Value, **options: Value
) -> Value:
    return Functional(inputs, outputs)


@implements("tf.keras.clone_model")
def _clone(ev: Evaluator, call: Invocation, model: Value) -> Value:
    return model if isinstance(model, Sequential | Functional) else NotImplemented
