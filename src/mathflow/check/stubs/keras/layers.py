"""Keras's own layers and loss objects, which have rules."""

from __future__ import annotations

from dataclasses import dataclass, replace

from mathflow import ops
from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import branches, containers, tensors
from mathflow.check.state.joins import Joiner
from mathflow.check.state.store import UNBOUND, Cell
from mathflow.check.state.values import Either, External, Invocation, Truth, Value, options
from mathflow.check.state.work import RanLayer
from mathflow.check.stubs.common import variable
from mathflow.check.stubs.keras import training, wrappers
from mathflow.check.stubs.registry import Stub, implements
from mathflow.ops import catalogue, layers
from mathflow.ops.layers import Layer
from mathflow.ops.layers.settings import ACTIVATIONS
from mathflow.ops.values import Problem, Unknown, UnknownResult
from mathflow.shapes import dtypes
from mathflow.shapes.tensor import Tensor

# The layers with rules from which others with rules inherit.
BASES = {"Attention", "Dropout", "RNN"}
_SIZE_SETTINGS = "units filters input_dim output_dim num_heads key_dim kernel_size"


@dataclass(eq=False)
class KerasLayer(LibraryObject):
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

    def is_instance(self, name: str) -> bool | None:
        if catalogue.canonical(name) == self.layer.name:
            return True
        return False if layers.has_rule(name) and name.rpartition(".")[2] not in BASES else None

    def attribute(self, ev: Evaluator, name: str) -> Value:
        if name == "build":
            return Stub(_build, (self,))
        if name in ("call", "__call__"):
            return self
        if name in ("dtype", "compute_dtype", "variable_dtype"):
            return self.layer.config["variable_dtype" if name == "dtype" else name]
        if name in self.layer.weights:
            weight = variable(self.layer.weights[name], of_keras=True)
            return containers.loosen(containers.sourced(ev, weight, f"the layer's `{name}`"))
        if name == "compute_mask" and self.layer.title == "Embedding":
            return Stub(_padding_mask)
        if self.layer.title.endswith("Cell") and name in ("get_initial_state", "state_size"):
            units = containers.loosen(self.layer.config["units"])
            sizes = (units,) * (2 if self.layer.title == "LSTMCell" else 1)
            if name == "state_size":
                return containers.new_list(ev, sizes) if len(sizes) > 1 else units
            return Stub(_initial_state, (sizes, self.layer.config["compute_dtype"]))
        if name in _SIZE_SETTINGS.split():
            return containers.loosen(self.layer.config.get(name, UNBOUND))
        return training.common_attribute(ev, name)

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
        except (Problem, UnknownResult, ZeroDivisionError) as failure:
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

    def join(self, other: LibraryObject, joiner: Joiner) -> LibraryObject | None:
        assert isinstance(other, KerasLayer)
        joined = _join_layers(self.layer, other.layer, joiner)
        if joined is None:
            return None
        if joined is self.layer:
            return self
        return KerasLayer(Cell(joined, joiner.store, "layer"), shared=True)


def _padding_mask(ev: Evaluator, call: Invocation, inputs: Value, mask: Value = None) -> Value:
    return inputs.with_dtype(dtypes.BOOL) if isinstance(inputs, Tensor) else NotImplemented


def _initial_state(
    ev: Evaluator, call: Invocation, sizes: tuple[Value, ...], dtype: Value, batch_size: Value
) -> Value:
    zeros = (call.passing((batch_size, size), dtype) for size in sizes)
    return containers.new_list(ev, [tensors.apply_named(ev, "tf.zeros", each) for each in zeros])


def _join_layers(a: Layer, b: Layer, joiner: Joiner) -> Layer | None:
    def setting(x: object, y: object) -> object:
        if isinstance(x, Layer) and isinstance(y, Layer):
            return _join_layers(x, y, joiner) or Unknown()
        if x == y or isinstance(x, Unknown):
            return x
        joined = joiner.join(*(tuple(v) if isinstance(v, list) else v for v in (x, y)))
        if isinstance(joined, Either | Truth):
            return Unknown()
        return x if joined == x else joined

    if a.name != b.name or a.config.keys() != b.config.keys():
        return None
    config = {key: setting(value, b.config[key]) for key, value in a.config.items()}
    weights = a.weights if a.weights == b.weights else {}
    same = weights == a.weights and all(config[key] is value for key, value in a.config.items())
    return a if same else replace(a, config=config, weights=weights)


def _argument(ev: Evaluator, value: Value, call: Invocation) -> object:
    if isinstance(value, KerasLayer):
        return value.layer
    if isinstance(value, External) and value.name.startswith(f"{ACTIVATIONS}."):
        return value.name.rpartition(".")[2]
    # An optional mask or state has the type of the value, when there is one.
    present = [option for option in options(value) if option is not None]
    return tensors.as_data(ev, present[0] if len(present) == 1 else value, call.node)


def _build(ev: Evaluator, call: Invocation, owner: KerasLayer, input_shape: Value) -> Value:
    owner.remember(
        ev, layers.build(owner.layer, tensors.as_data(ev, input_shape, call.node), ev.solver)
    )
    return None


def around(name: str, inner: Value, settings: dict[str, Value]) -> LibraryObject | None:
    """Return a layer that wraps another, unless the wrapper's rule can see into that."""
    has_rules = isinstance(inner, KerasLayer) and layers.has_rule(name)
    return None if has_rules else wrappers.around(name, inner, settings)


@implements("tf.keras.layers.*", "tf.keras.losses.*")
def _construct(ev: Evaluator, call: Invocation, name: str) -> Value:
    if len(call.args) == 1 and (wrapper := around(name, call.args[0], call.kwargs)):
        return wrapper
    if not layers.has_rule(name) or ops.find(name):
        return NotImplemented
    args = [_argument(ev, value, call) for value in call.args]
    kwargs = {key: _argument(ev, value, call) for key, value in call.kwargs.items()}
    try:
        made = layers.construct(name, args, kwargs)
        return KerasLayer(Cell(made, ev.store, "layer"), name=call.kwargs.get("name"))
    except Problem as problem:
        return ev.refuse(call.node, problem)
