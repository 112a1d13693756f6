"""What every Keras layer has, whether it is Keras's own, a model, or of the user's class."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import branches, symbolic
from mathflow.check.state.history import Node
from mathflow.check.state.joins import Joinable, Joiner
from mathflow.check.state.scopes import Scope
from mathflow.check.state.store import UNBOUND, Cell
from mathflow.check.state.values import Either, Instance, Invocation, Value
from mathflow.check.stubs.keras import naming, switches
from mathflow.check.stubs.keras.naming import Name
from mathflow.ops.values import Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.origin import Span
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

# What an instance of the user's class holds for Keras, under names that no attribute can have.
# `INNER` is what the base class makes of the arguments that it is handed: a model, or a layer.
IDENTITY, INNER, WEIGHTS = "keras identity", "keras base", "keras weights"
_COMPUTED_AS = "the compute dtype of the proof"


@dataclass(eq=False)
class Identity(Joinable):
    """The part of a layer that does not depend on its class."""

    title: str
    name: Name
    compute_dtype: DType = dtypes.ANY
    variable_dtype: DType = dtypes.ANY
    # The call that made it. A live layer has none.
    span: Span | None = None
    # The arguments from which a Sequential model makes an `Input`, if this is its first layer.
    declared_input: dict[str, Value] = field(default_factory=dict)
    state: Scope = field(default_factory=lambda: Scope("instance"))
    # A loss object is called as a layer is, but is none.
    is_layer: bool = True
    is_model: bool = False
    # It stands for a copy of the layers inside it, with weights of its own.
    is_copy: bool = False

    @property
    def trainable(self) -> Cell:
        return self.state.cell("whether it is trainable")

    @property
    def first_node(self) -> Cell:
        """Its first call on symbolic tensors, which `layer.input` and `layer.output` refer to."""
        return self.state.cell("its first node")

    @property
    def first_result(self) -> Cell:
        return self.state.cell("its first result")

    @property
    def expected_input(self) -> Cell:
        """A tensor like the one that it is meant for, where that does not bind it."""
        return self.state.cell("the input that it expects")

    @property
    def altered(self) -> Cell:
        """Set once a setting or a method is assigned, after which no rule describes the layer."""
        return self.state.cell("whether it is altered")

    @property
    def compiled(self) -> Cell:
        return self.state.cell("what `compile` has set")

    def join(self, other: Self, joiner: Joiner) -> Identity:
        names = (self.name, other.name)
        same = names[0] == names[1] or (not names[0].certain and names[0].stem is None)
        name = self.name if same else Name(self.name.text, False)
        pairs = [(self.compute_dtype, other.compute_dtype)]
        pairs.append((self.variable_dtype, other.variable_dtype))
        compute, variable = (a if a == b else dtypes.ANY for a, b in pairs)
        declared = self.declared_input if self.declared_input == other.declared_input else {}
        before = (self.name, self.compute_dtype, self.variable_dtype, self.declared_input)
        if (name, compute, variable, declared) == before:
            return self
        return replace(
            self, name=name, compute_dtype=compute, variable_dtype=variable, declared_input=declared
        )


def new_state(ev: Evaluator) -> Scope:
    """Return the state of an object that this evaluation makes. Only a live one has no store."""
    return Scope("instance", store=ev.store)


def identify(ev: Evaluator, call: Invocation, title: str, given: dict[str, Value]) -> Identity:
    """Return the identity of a new layer, from the keywords that Keras's base class takes."""
    default = Unknown() if call.unspread else None
    name, dtype = given.get("name", default), given.get("dtype", default)
    identity = Identity(
        title,
        naming.name_for(ev, title, name),
        *switches.policy_dtypes(switches.policy(ev) if dtype is None else dtype),
        ev.frame.source.span(call.node),
        _declared_input(given),
        new_state(ev),
    )
    identity.trainable.value = given.get("trainable", default or True)
    return identity


def _declared_input(given: dict[str, Value]) -> dict[str, Value]:
    if given.get("batch_input_shape") is not None:
        return {"batch_shape": given["batch_input_shape"]}
    shape = given.get("input_shape") if given.get("input_dim") is None else (given["input_dim"],)
    return {} if shape is None else {"shape": shape, "batch_size": given.get("batch_size")}


def compute_as(ev: Evaluator, dtype: DType, variable: DType) -> None:
    """Have a dtype variable stand for a compute dtype, for the rest of a proof."""
    ev.store.program_cell(_COMPUTED_AS, lambda: None).value = (dtype, variable)


def as_computed(ev: Evaluator, dtype: Value) -> DType:
    """Return a layer's compute dtype, or the dtype variable that stands for it in this proof."""
    assert isinstance(dtype, DType)
    match ev.store.program_cell(_COMPUTED_AS, lambda: None).value:
        case (DType() as own, DType() as variable) if own == dtype:
            return variable
    return dtype


class Weight(NamedTuple):
    # Equal for the same variable, however many layers share it.
    key: Hashable
    # None where it stands for several variables of which only the total is known.
    type: Tensor | None
    size: Size
    trainable: bool | None


class LayerObject(LibraryObject):
    """A layer or a model of one of Keras's own classes."""

    identity: Identity

    def forward(self, ev: Evaluator, call: Invocation) -> Value:
        """Return the result for data of these types."""
        raise NotImplementedError

    def infer(self, ev: Evaluator, call: Invocation) -> Value:
        """Return the result that Keras works out for symbolic tensors of these types."""
        return self.forward(ev, call)

    def own_weights(self) -> list[Weight] | None:
        """Return the weights that belong to none of its sublayers, if they are known."""
        return []

    def sublayers(self) -> list[Value] | None:
        return []

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        return apply(ev, self, self.identity, self.forward, self.infer, call)


def identity_of(layer: Value) -> Identity | None:
    if isinstance(layer, LayerObject):
        return layer.identity
    found = layer.attributes.get(IDENTITY) if isinstance(layer, Instance) else None
    return found if isinstance(found, Identity) else None


def apply(
    ev: Evaluator,
    layer: Value,
    identity: Identity,
    forward: symbolic.Run,
    infer: symbolic.Run,
    call: Invocation,
) -> Value:
    """Do what Keras's `__call__` does: run a layer on data, or add a node to a graph."""
    if call.unspread or identity.altered.value is not UNBOUND:
        return NotImplemented
    if call.args and isinstance(call.args[0], Either):

        def on_option(x: Value) -> Value:
            return ev.call(layer, replace(call, args=(x, *call.args[1:])))

        return branches.each_option(ev, call.args[0], on_option, call.node)
    if symbolic.is_symbolic(call):
        node = symbolic.record(ev, layer, infer, call)
        if node.result is NotImplemented:
            return NotImplemented
        _keep_first(ev, identity.first_node, node)
        result = symbolic.copied(ev, node.result)
    else:
        result = forward(ev, call)
    if isinstance(result, Tensor | tuple) and not ev.traced:
        _keep_first(ev, identity.first_result, result)
    return result


def _keep_first(ev: Evaluator, cell: Cell, value: Node | Value) -> None:
    if cell.value is UNBOUND:
        ev.store.write(cell, value)
