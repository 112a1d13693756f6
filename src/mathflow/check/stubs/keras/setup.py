"""Setting up an instance of the user's subclass of one of Keras's classes, and its weights."""

from __future__ import annotations

from dataclasses import replace

from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import containers
from mathflow.check.state.history import is_open, open_size
from mathflow.check.state.scopes import Class
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import (
    External,
    Instance,
    Invocation,
    List,
    Value,
)
from mathflow.check.stubs.common import variable
from mathflow.check.stubs.keras import base, switches, training
from mathflow.check.stubs.keras.base import IDENTITY, INNER, WEIGHTS, Identity, LayerObject
from mathflow.check.stubs.keras.naming import Name
from mathflow.ops import layers
from mathflow.ops.values import Scalar, Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.origin import Span
from mathflow.shapes.tensor import Tensor, format_shape

LAYERS = {"tf.keras.layers.Layer", "tf.keras.Layer", "tf.keras.Model", "tf.keras.Sequential"}
METRICS = {"tf.keras.metrics.Metric", "tf.keras.Metric"}
LOSSES = {"tf.keras.losses.Loss", "tf.keras.Loss"}
_MODELS = {"tf.keras.Model", "tf.keras.Sequential"}
REDUCTION, AUTOCAST = "keras reduction", "autocast"


def library_bases(instance: Instance) -> set[str]:
    return {base.name for base in instance.cls.lineage() if isinstance(base, External)}


def is_own_layer(instance: Instance) -> bool:
    """Tell whether all that it inherits from outside the user's code is what every layer has."""
    lineage = instance.cls.lineage()
    return library_bases(instance) <= LAYERS and not any(
        isinstance(base, Unknown) for base in lineage
    )


def extended_layer(cls: Class) -> str | None:
    """Return the layer with a rule of which a class changes no more than `call`, if any."""
    bases = (base.name for base in cls.lineage() if isinstance(base, External))
    base = next((name for name in bases if ".layers." in name and layers.has_rule(name)), None)
    own = ("build", "convolution_op", "compute_output_shape")
    return base if base and all(cls.member(name) is UNBOUND for name in own) else None


def compute_dtype(ev: Evaluator, instance: Instance) -> DType:
    identity = base.identity_of(instance)
    return base.as_computed(ev, identity.compute_dtype) if identity else dtypes.ANY


def initialize(
    ev: Evaluator, call: Invocation, instance: Instance, /, *args: Value, **kwargs: Value
) -> Value:
    bases, kept = library_bases(instance), dict[str, Value]()
    extended = extended_layer(instance.cls)
    if bases & (METRICS | LOSSES):
        dtype = kwargs.get("dtype") or switches.floatx(ev)
        name = Name(instance.cls.name, False)
        kept[IDENTITY] = Identity(
            name.text,
            name,
            *switches.policy_dtypes(dtype),
            state=base.new_state(ev),
            is_layer=False,
        )
        kept[REDUCTION] = Unknown() if args else kwargs.get("reduction", "sum_over_batch_size")
    elif bases & LAYERS or extended:
        is_wired = "tf.keras.Model" in bases and (len(args) == 2 or "outputs" in kwargs)
        maker = "tf.keras.Model" if is_wired else extended
        maker = "tf.keras.Sequential" if "tf.keras.Sequential" in bases else maker
        identity = base.identify(ev, call, instance.cls.name, kwargs)
        identity.is_model = bool(bases & _MODELS)
        identity.span = _making_site(ev, instance) or identity.span
        kept = {IDENTITY: identity, WEIGHTS: containers.new_list(ev, ())}
        if not is_own_layer(instance) and not extended:
            kept[WEIGHTS] = Unknown()
        if "autocast" in kwargs:
            kept[AUTOCAST] = kwargs["autocast"]
        if maker:
            named = replace(
                call.passing(*args, **kwargs | {"name": Scalar("string")}), unspread=call.unspread
            )
            kept[INNER] = inner = ev.call(External(maker), named)
            if isinstance(inner, LayerObject):
                identity.declared_input, inner.identity = inner.identity.declared_input, identity
    for key, value in kept.items():
        ev.store.write(instance.attributes.cell(key), value)
    return None


def _making_site(ev: Evaluator, instance: Instance) -> Span | None:
    """Return the call of the class, from which the chain of `__init__`s was entered."""
    site = None
    for frame in reversed(ev.frames):
        function = frame.function
        if function is None or function.name != "__init__" or not function.node.args.args:
            break
        if frame.scope.get(function.node.args.args[0].arg) is not instance:
            break
        site = frame.site
    return site


def add_weight(
    ev: Evaluator,
    call: Invocation,
    instance: Instance,
    /,
    shape: Value = None,
    *args: Value,
    dtype: Value = None,
    trainable: Value = True,
    **options: Value,
) -> Value:
    if isinstance(shape, str):
        # Keras 2 takes the name first.
        shape = args[0] if args else None
    elif len(args) > 1:
        dtype = args[1]
    identity = base.identity_of(instance)
    if dtype is None:
        # Under a mixed policy it has one dtype inside `call` and another outside.
        plain = identity and identity.compute_dtype == identity.variable_dtype
        dtype = compute_dtype(ev, instance) if plain else dtypes.ANY
    if None in (sizes := containers.parts(shape)):
        shape = tuple(open_size() if size is None else size for size in sizes)
    made = training.INITIALIZER.call(ev, call.passing(() if shape is None else shape, dtype))
    if isinstance(made, Tensor) and any(map(is_open, made.shape)):
        message = (
            f"cannot make a weight of shape {format_shape(made.shape)}: it has a size that is None"
        )
        fix = "`input_shape[0]` is the batch size, which a weight must not depend on"
        made = ev.fail(call.node, message, fix)
    made = variable(made, of_keras=True) if isinstance(made, Tensor) else made
    if isinstance(added := instance.attributes.get(WEIGHTS), List):
        containers.extend(ev, added, ((made, trainable),))
    return made
