"""`keras.applications`: each model is one step from its input to any of its layers."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field, replace
from functools import partial

from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import symbolic, tensors
from mathflow.check.state.history import Node, is_open
from mathflow.check.state.scopes import Scope
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Invocation, Value, known_int, plain_int
from mathflow.check.stubs.common import as_size
from mathflow.check.stubs.keras import base, functional, graph, inputs, members, naming, switches
from mathflow.check.stubs.keras.base import Identity, Weight
from mathflow.check.stubs.keras.naming import Name
from mathflow.check.stubs.registry import Stub, implements
from mathflow.ops import applications
from mathflow.ops.applications import Network
from mathflow.ops.checks import Checks
from mathflow.ops.values import Problem, Unknown, UnknownResult
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

_HOME = "tf.keras.applications"


@dataclass(eq=False)
class Architecture:
    network: Network
    model: Identity
    # The symbolic tensor that its first layer is called on.
    image: Tensor
    site: ast.AST
    # Those of its layers that were asked for, by their places.
    parts: dict[int, Part] = field(default_factory=dict)

    def part(self, at: int) -> Part:
        if at not in self.parts:
            stage = self.network.stages[at]
            name = Name(stage.name or naming.snake_case(stage.title), bool(stage.name))
            state = Scope("instance", store=self.model.state.store)
            identity = replace(
                self.model, title=stage.title, name=name, state=state, is_model=False
            )
            identity.trainable.value = True
            self.parts[at] = Part(identity, self, at)
        return self.parts[at]

    def output(self, ev: Evaluator, at: int) -> Value:
        """Return the symbolic result of one of its layers."""
        if at == 0:
            return self.image
        name = self.part(at).identity.name
        title, state = "the layers of the model", base.new_state(ev)
        identity = Identity(title, Name(name.text, False), span=self.model.span, state=state)
        prefix = Prefix(identity, partial(self._apply, at), 0, self, at)
        return prefix.call(ev, Invocation(self.site, (self.image,), indirect=True))

    def shape(self, at: int, batch: Size, *sides: Size) -> list[Size]:
        network = self.network
        known = [s if is_open(s) or network.has_formulas_for(s) else Size.fresh() for s in sides]
        return network.output(at, batch, *known)

    def _apply(self, at: int, ev: Evaluator, call: Invocation) -> Value:
        x, network = call.args[0], self.network
        if not isinstance(x, Tensor):
            return NotImplemented
        checks = Checks(network.title, ev.solver)
        checks.operands.append(x)
        try:
            batch, *sides, _ = checks.exactly(x, 4, "the images")
            shape = self.shape(at, batch, *sides)
            if 0 in shape[1:]:
                checks.fail("nothing is left of images this small", *sides, fix="enlarge them")
        except Problem as problem:
            return ev.refuse(call.node, problem)
        origin = replace(ev.origin(f"`{network.title}`", call.node), span=self.model.span)
        return tensors.from_result(ev, Tensor.of(self.model.compute_dtype, shape), origin)


@dataclass(eq=False)
class Prefix(functional.Interior):
    """The layers from the input up to one of them."""

    architecture: Architecture
    at: int

    def own_weights(self) -> list[Weight]:
        return []

    def sublayers(self) -> list[Value]:
        network = self.architecture.network
        weighted = (at for at in network.ancestors(self.at) if network.stages[at].parameters != 0)
        return [self.architecture.part(at) for at in weighted]

    def open(self, given: Value, opened: dict[Value, Tensor]) -> Tensor | None:
        architecture, network = self.architecture, self.architecture.network
        if not network.is_listed or not isinstance(given, Tensor) or given.rank != 4:
            return None
        opened[architecture.part(0)] = given
        for at in network.ancestors(self.at):
            if (part := architecture.part(at)) not in opened:
                stage = network.stages[at]
                operands = tuple(opened[architecture.part(at - back)] for back in stage.parents)
                op = symbolic.Operation(naming.snake_case(stage.title), part.forward)
                node = Node(op if stage.name is None else part, operands, span=self.identity.span)
                shape = architecture.shape(at, *map(as_size, given.shape[:3]))
                made = symbolic.with_result(node, Tensor.of(given.dtype, shape)).result
                assert isinstance(made, Tensor)
                opened[part] = made
        return opened[architecture.part(self.at)]


@dataclass(eq=False)
class Part(members.StandardLayer):
    """One layer, of which only its place in the model is known."""

    identity: Identity
    architecture: Architecture
    at: int

    def forward(self, ev: Evaluator, call: Invocation) -> Value:
        return NotImplemented

    def particular(self, ev: Evaluator, name: str) -> Value:
        parents = self.architecture.network.stages[self.at].parents or [0]
        if name in ("output", "output_shape"):
            found = self.architecture.output(ev, self.at)
        elif name in ("input", "input_shape") and len(parents) == 1:
            found = self.architecture.output(ev, self.at - parents[0])
        else:
            return UNBOUND
        return members.static_shape(found) if name.endswith("shape") else found

    def own_weights(self) -> list[Weight] | None:
        stage = self.architecture.network.stages[self.at]
        if stage.parameters is None:
            return None
        if stage.statistics is None:
            return [Weight(id(self), None, Size.of(stage.parameters), None)]
        counts = {True: stage.parameters - stage.statistics, False: stage.statistics}
        return [Weight((id(self), kind), None, Size.of(n), kind) for kind, n in counts.items() if n]


@dataclass(eq=False, kw_only=True)
class Application(functional.Functional):
    architecture: Architecture

    def particular(self, ev: Evaluator, name: str) -> Value:
        return Stub(_get_layer, (self,)) if name == "get_layer" else super().particular(ev, name)

    def places(self) -> list[int] | None:
        """Return the place of each item of `layers`, if those are known."""
        network, image = self.architecture.network, self.architecture.image
        if not network.is_listed or not inputs.layer_of(image):
            return None
        return [at for at, stage in enumerate(network.stages) if stage.name is not None]


def _get_layer(
    ev: Evaluator, call: Invocation, model: Application, name: Value = None, index: Value = None
) -> Value:
    """A name that it lacks is no error, since versions of Keras name the layers differently."""
    stages, places, at = model.architecture.network.stages, model.places() or [], known_int(index)
    found = [place for place, stage in enumerate(stages) if name and stage.name == name]
    if at is not None and -len(places) <= at < len(places):
        found = [places[at]]
    if not found:
        return ev.unknown(call.node, "it is not known which layer this is")
    return model.architecture.part(found[0])


def _source(tensor: Value) -> Value:
    """Return the `Input` from which a symbolic tensor is made by a chain of layers, or None."""
    while (made := symbolic.history(tensor)) and not inputs.layer_of(tensor):
        before = list(graph.operands(made.node))
        tensor = before[0].node.result if len(before) == 1 else None
    return tensor if made else None


def _construct(ev: Evaluator, call: Invocation, title: str) -> Value:
    if switches.data_format(ev) != "channels_last":
        return NotImplemented
    args = [tensors.as_data(ev, value, call.node) for value in call.args]
    kwargs = {key: tensors.as_data(ev, value, call.node) for key, value in call.kwargs.items()}
    try:
        network = applications.construct(title, args, kwargs)
    except Problem as problem:
        return ev.refuse(call.node, problem)
    except UnknownResult:
        return NotImplemented
    image = next((value for value in call.values if symbolic.history(value)), None)
    if image is None and call.kwargs.get("input_tensor") is None:
        shape = tuple(None if size is None else plain_int(size) for size in network.image)
        image = inputs.new_input(ev, call, shape, written_as=f"the input of `{title}`")
    if not isinstance(image, Tensor) or (source := _source(image)) is None:
        return NotImplemented
    identity = replace(base.identify(ev, call, "Functional", {"name": network.name}), is_model=True)
    naming.unseen_call(ev, Unknown())
    architecture = Architecture(network, identity, image, call.node)
    output = architecture.output(ev, len(network.stages) - 1)
    model = functional.connect(identity, source, symbolic.snapshot(output))
    return Application(**vars(model), architecture=architecture)


def _preprocess(
    ev: Evaluator, call: Invocation, how: str, x: Value, data_format: Value = None
) -> Value:
    """It scales pixels, or takes a mean from each of three colours, or does nothing."""
    if how == "none":
        return x
    if not isinstance(x, Tensor) or x.form not in ("tensor", "numpy"):
        return NotImplemented
    if symbolic.is_symbolic(call):
        run = Stub(_preprocess, (how,)).call
        return symbolic.operate(ev, f"{_HOME}.preprocess_input", run, call.passing(x))
    in_colour = bool(x.shape) and x.shape[-1] == 3
    if how == "colours" and not in_colour:
        # A tensor of one channel is stretched to three, where an array is refused.
        last = (data_format or switches.data_format(ev)) == "channels_last"
        if last and x.form == "numpy" and x.shape and x.shape[-1] == 1:
            message = f"`preprocess_input` needs three colour channels, but is given {x}"
            return ev.fail(call.node, message, "repeat the grey channel: `np.repeat(x, 3, -1)`")
        if x.form != "numpy":
            return NotImplemented
    whole = dtypes.ANY if x.form == "tensor" or x.dtype.generic else switches.floatx(ev)
    return Tensor(x.dtype if x.dtype.kind == "float" else whole, x.shape, x.form)


def _decode(ev: Evaluator, call: Invocation, preds: Value, top: Value = 5) -> Value:
    if isinstance(preds, Tensor):
        checks = Checks("decode_predictions", ev.solver)
        checks.operands.append(preds)
        fix = "it names the classes of ImageNet; for your own, use `np.argmax` and a list of names"
        try:
            classes = checks.exactly(preds, 2, "the predictions", "keep their batch axis")[1]
            checks.sized(classes, 1000, "the number of classes", fix)
        except Problem as problem:
            return ev.refuse(call.node, problem)
    return ev.unknown(call.node, "the names of the classes are not known")


_MODULES = applications.summaries()["preprocessing"]


@implements(f"{_HOME}.*", *(f"{_HOME}.{module}.*" for module in _MODULES))
def _member(ev: Evaluator, call: Invocation, path: str) -> Value:
    *_, module, name = path.split(".")
    if name in applications.summaries()["architectures"]:
        return _construct(ev, call, name)
    if name == "preprocess_input" and module in _MODULES:
        return Stub(_preprocess, (_MODULES[module],)).call(ev, call)
    return Stub(_decode).call(ev, call) if name == "decode_predictions" else NotImplemented
