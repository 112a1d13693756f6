"""Sequential and functional models."""

from __future__ import annotations

from dataclasses import dataclass

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import branches, containers, loops
from mathflow.check.state import joins
from mathflow.check.state.joins import Joiner
from mathflow.check.state.values import Invocation, List, Value
from mathflow.check.stubs.common import shape_of
from mathflow.check.stubs.keras import subclasses, training
from mathflow.check.stubs.keras.layers import KerasLayer
from mathflow.check.stubs.registry import Stub, implements
from mathflow.ops.checks import Checks
from mathflow.ops.values import Problem, Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size, Symbol
from mathflow.shapes.tensor import Batch, Tensor


@implements("tf.keras.Input", "tf.keras.layers.Input")
def _input(
    ev: Evaluator,
    call: Invocation,
    shape: Value,
    batch_size: Value = None,
    dtype: Value = None,
    **options: Value,
) -> Value:
    return Tensor(subclasses.read_dtype(dtype), (Size.fresh(), *shape_of(ev, shape, call.node)))


@implements("tf.keras.layers.InputLayer")
def _input_layer(
    ev: Evaluator,
    call: Invocation,
    shape: Value = None,
    input_shape: Value = None,
    **options: Value,
) -> Value:
    return _input(ev, call, input_shape if shape is None else shape, dtype=options.get("dtype"))


def _accept(
    ev: Evaluator, call: Invocation, declared: Tensor, given: Value, *, sizes_too: bool
) -> Value:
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
    try:
        sizes = checks.exactly(shape, declared.rank, "it")
        if sizes_too:
            pairs = zip(sizes, checks.ranked(declared), strict=True)
            checks.same_shape(sizes, tuple(s if _is_open(d) else d.loosened() for s, d in pairs))
    except Problem as problem:
        return ev.refuse(call.node, problem)
    return Tensor(
        declared.dtype, sizes, given.form if given.form in ("ragged", "sparse") else "tensor"
    )


def _is_open(axis: Size | Batch) -> bool:
    return isinstance(axis, Size) and not axis.is_named


@dataclass(eq=False)
class Sequential(LibraryObject):
    # The layers, after the type of an `Input` if there is one.
    members: List
    # Layers were added since it was last built.
    pending: bool = False

    def attribute(self, ev: Evaluator, name: str) -> Value:
        if name in ("call", "__call__"):
            return self
        if name == "build":
            return Stub(_build, (self,))
        if name != "layers":
            return training.common_attribute(ev, name)
        if not isinstance(held := containers.contents(self.members), tuple):
            return self.members
        return containers.new_list(
            ev, [member for member in held if not isinstance(member, Tensor)]
        )

    def share(self) -> None:
        joins.share(self.members)

    def join(self, other: LibraryObject, joiner: Joiner) -> LibraryObject | None:
        assert isinstance(other, Sequential)
        members = joiner.join(self.members, other.members)
        if members is self.members:
            return self
        return Sequential(members) if isinstance(members, List) else None

    @property
    def first(self) -> Value:
        held = self.members.cell.value
        return held[0] if isinstance(held, tuple) and held else None

    def build(self, ev: Evaluator, call: Invocation, inputs: Value) -> None:
        self.pending = False
        if isinstance(inputs, Tensor):
            with ev.quietly():
                self.call(ev, call.passing(inputs))

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        if not call.args or isinstance(containers.contents(self.members), Unknown):
            return NotImplemented
        if self.pending:
            self.build(ev, call, self.first)
        x = call.args[0]
        if isinstance(self.first, KerasLayer) and isinstance(x, Tensor) and x.form == "tensor":
            # Keras makes up an `Input`, with the dtype of the first layer.
            dtype = self.first.layer.config["compute_dtype"]
            x = x.with_dtype(dtype if isinstance(dtype, DType) else dtypes.ANY)
        flowing = ev.store.new(x)
        flowing.name = "the input of each layer"

        def step(member: Value) -> bool:
            x = branches.resolve(ev, flowing.value)
            if isinstance(member, Tensor):
                # Only the weights of its layers hold a sequential model to the sizes.
                ev.store.write(flowing, _accept(ev, call, member, x, sizes_too=False))
            else:
                ev.store.write(flowing, ev.call(member, call.passing(x)))
            return True

        loops.each_item(ev, call.node, self.members, step)
        return branches.resolve(ev, flowing.value)


@implements("tf.keras.Sequential")
def _sequential(ev: Evaluator, call: Invocation, layers: Value = None, **options: Value) -> Value:
    held = () if layers is None else containers.items(ev, layers, call.node)
    model = Sequential(containers.new_list(ev, Unknown() if held is None else held))
    model.build(ev, call, model.first)
    return model


def _build(ev: Evaluator, call: Invocation, model: Sequential, input_shape: Value = None) -> Value:
    model.build(ev, call, Tensor(dtypes.FLOAT32, shape_of(ev, input_shape, call.node)))
    return None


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
    model.pending = True
    return None


@dataclass(frozen=True, eq=False)
class Functional(LibraryObject):
    """A model made from `Input`s. Their open sizes stand for those of each call."""

    inputs: Value
    outputs: Value

    def attribute(self, ev: Evaluator, name: str) -> Value:
        if name in ("call", "__call__"):
            return self
        ends = self.inputs if name.startswith("input") else self.outputs
        if name in ("input", "output"):
            return ends
        if name in ("inputs", "outputs"):
            return containers.new_list(ev, containers.leaves(ends))
        return training.common_attribute(ev, name)

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        declared, given = (list(containers.leaves(v)) for v in (self.inputs, call.args[:1]))
        if len(declared) != len(given):
            return NotImplemented
        values: dict[Symbol, Size] = {}
        for spec, value in zip(declared, given, strict=True):
            accepted = (
                _accept(ev, call, spec, value, sizes_too=True) if isinstance(spec, Tensor) else None
            )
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
            if not s.name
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
