"""Keras's own layers, loss objects and models."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mathflow import ops
from mathflow.frontend.library import implements, training, wrappers
from mathflow.frontend.library.training import common_attribute
from mathflow.frontend.semantics import attributes, branches, containers, loops, tensors
from mathflow.frontend.state import joins
from mathflow.frontend.state.store import UNBOUND, Cell
from mathflow.frontend.state.values import (
    Either,
    External,
    Invocation,
    List,
    Method,
    ShapeOf,
    Special,
    Truth,
    Value,
    options,
)
from mathflow.frontend.state.work import RanLayer
from mathflow.ops import layers
from mathflow.ops.checks import Checks
from mathflow.ops.layers import Layer
from mathflow.ops.values import Lost, Refusal, Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size, Symbol
from mathflow.shapes.tensor import Batch, Tensor

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator
    from mathflow.frontend.state.joins import Joiner


@dataclass(eq=False)
class KerasLayer(Special):
    """A layer that has a rule. The cell holds its `Layer`, which a first call builds."""

    cell: Cell
    shared: bool = False
    name: Value = None

    @property
    def layer(self) -> Layer:
        # Where only one branch has built it, it is taken as not built.
        states = [state for state in options(self.cell.value) if isinstance(state, Layer)]
        return min(states, key=lambda state: len(state.weights))

    def share(self) -> None:
        self.shared = True

    def attribute(self, ev: Evaluator, name: str) -> Value:
        if name == "build":
            return Method(_build, self)
        if name in ("call", "__call__"):
            return self
        if name in ("dtype", "compute_dtype", "variable_dtype"):
            return self.layer.config["variable_dtype" if name == "dtype" else name]
        if name in self.layer.weights:
            return containers.loosen(
                attributes.sourced(ev, self.layer.weights[name], f"the layer's `{name}`")
            )
        if name == "compute_mask" and self.layer.title == "Embedding":
            return Method(_padding_mask, self)
        if self.layer.title.endswith("Cell") and name in ("get_initial_state", "state_size"):
            units = containers.loosen(self.layer.config["units"])
            sizes = (units,) * (2 if self.layer.title == "LSTMCell" else 1)
            if name == "state_size":
                return containers.new_list(ev, sizes) if len(sizes) > 1 else units
            return Method(_initial_state, (sizes, self.layer.config["compute_dtype"]))
        if name in ("units", "filters", "input_dim", "output_dim", "num_heads", "key_dim"):
            return containers.loosen(self.layer.config.get(name, UNBOUND))
        return common_attribute(ev, name)

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        if call.unspread:
            return NotImplemented
        if call.args and isinstance(call.args[0], Either):
            return branches.each_option(
                ev,
                call.args[0],
                lambda x: self.call(ev, replace(call, args=(x, *call.args[1:]))),
                call.node,
            )
        args = [_argument(ev, value, call) for value in call.args]
        kwargs = {name: _argument(ev, value, call) for name, value in call.kwargs.items()}
        title = f"`{self.layer.name.rpartition('.')[2]}`"
        start, ev.solver.origin = ev.checkpoint(), ev.origin(title, call.node)
        try:
            result, built, warnings = layers.apply(self.layer, args, kwargs, ev.solver)
        except (Refusal, Lost, ZeroDivisionError) as failure:
            ev.forget_demands(start)
            return tensors.give_up(ev, failure, call, [*args, *kwargs.values()])
        for warning in warnings:
            ev.refuse(call.node, warning)
        self.remember(ev, built)
        ev.observe(call.node, RanLayer(self, built, (*args, *kwargs.values()), result))
        return tensors.from_result(ev, result, ev.origin(f"the result of {title}", call.node))

    def remember(self, ev: Evaluator, built: Layer) -> None:
        if not self.shared and built != self.layer:
            ev.store.write(self.cell, built)

    def join(self, other: Special, joiner: Joiner) -> Special | None:
        assert isinstance(other, KerasLayer)
        joined = _join_layers(self.layer, other.layer, joiner)
        if joined is None:
            return None
        return (
            self
            if joined is self.layer
            else KerasLayer(Cell(joined, joiner.store, "layer"), shared=True)
        )


def _padding_mask(
    ev: Evaluator, call: Invocation, _: KerasLayer, inputs: Value, mask: Value = None
) -> Value:
    return inputs.with_dtype(dtypes.BOOL) if isinstance(inputs, Tensor) else NotImplemented


def _initial_state(
    ev: Evaluator, call: Invocation, cell: tuple[tuple[Value, ...], Value], batch_size: Value
) -> Value:
    sizes, dtype = cell
    ev.pin(batch_size)
    zeros = (call.passing((batch_size, size), dtype) for size in sizes)
    return containers.new_list(ev, [tensors.apply_named(ev, "tf.zeros", each) for each in zeros])


def _join_layers(a: Layer, b: Layer, joiner: Joiner) -> Layer | None:
    def setting(x: object, y: object) -> object:
        if isinstance(x, Layer) and isinstance(y, Layer):
            return _join_layers(x, y, joiner) or Unknown()
        joined = (
            x if x == y else joiner.join(*(tuple(v) if isinstance(v, list) else v for v in (x, y)))
        )
        return (
            x
            if isinstance(x, Unknown) or joined == x
            else Unknown()
            if isinstance(joined, Either | Truth)
            else joined
        )

    if a.name != b.name or a.config.keys() != b.config.keys():
        return None
    config = {key: setting(value, b.config[key]) for key, value in a.config.items()}
    weights = a.weights if a.weights == b.weights else {}
    same = weights == a.weights and all(config[key] is value for key, value in a.config.items())
    return a if same else replace(a, config=config, weights=weights)


def _argument(ev: Evaluator, value: Value, call: Invocation) -> object:
    if isinstance(value, KerasLayer):
        return value.layer
    # An optional mask or state has the type of the value, when there is one.
    present = [option for option in options(value) if option is not None]
    return tensors.as_data(ev, present[0] if len(present) == 1 else value, call.node)


def _build(ev: Evaluator, call: Invocation, owner: KerasLayer, input_shape: Value) -> Value:
    owner.remember(
        ev, layers.build(owner.layer, tensors.as_data(ev, input_shape, call.node), ev.solver)
    )
    return None


@implements("tf.keras.layers.*", "tf.keras.losses.*")
def _construct(ev: Evaluator, call: Invocation, name: str) -> Value:
    inner = call.args[0] if call.args else None
    if not isinstance(inner, KerasLayer) and (wrapper := wrappers.around(name, call)):
        return wrapper
    if call.unspread or not layers.has_rule(name) or ops.find(name):
        return NotImplemented
    args = [_argument(ev, value, call) for value in call.args]
    kwargs = {key: _argument(ev, value, call) for key, value in call.kwargs.items()}
    try:
        made = layers.construct(name, args, kwargs)
        return KerasLayer(Cell(made, ev.store, "layer"), name=call.kwargs.get("name"))
    except Refusal as refusal:
        return ev.refuse(call.node, refusal)


@implements("tf.keras.Input", "tf.keras.layers.Input")
def _input(
    ev: Evaluator,
    call: Invocation,
    shape: Value,
    batch_size: Value = None,
    dtype: Value = None,
    **options: Value,
) -> Value:
    sizes = ev.call(External("tf.TensorShape"), call.passing(shape))
    kind = dtypes.FLOAT32 if dtype is None else dtypes.from_name(str(dtype)) or dtypes.ANY
    return Tensor(kind, (Size.fresh(), *sizes.axes) if isinstance(sizes, ShapeOf) else (Batch(),))


@implements("tf.keras.layers.InputLayer")
def _input_layer(
    ev: Evaluator,
    call: Invocation,
    shape: Value = None,
    input_shape: Value = None,
    **options: Value,
) -> Value:
    return _input(ev, call, input_shape if shape is None else shape, dtype=options.get("dtype"))


@implements("tf.keras.layers.Lambda")
def _lambda(
    ev: Evaluator, call: Invocation, function: Value, output_shape: Value = None, name: Value = None
) -> Value:
    return Lambda(function)


@dataclass(frozen=True, eq=False)
class Lambda(Special):
    function: Value

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        return ev.call(self.function, call.passing(*call.args[:1]))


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
        if name in ("add", "get_layer"):
            return Method(_add if name == "add" else _get_layer, self)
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
        return Method(training.nothing, None) if name == "build" else common_attribute(ev, name)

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


def _get_layer(
    ev: Evaluator, call: Invocation, model: Sequential, name: Value = None, index: Value = None
) -> Value:
    members = containers.items(ev, model.attribute(ev, "layers"), call.node)
    for at, member in enumerate(members if isinstance(members, tuple) else ()):
        if at == index or (name is not None and getattr(member, "name", None) == name):
            return member
    return NotImplemented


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
        return common_attribute(ev, name)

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
