"""What the user's subclasses of `tf.Module`, Keras layers and Keras models inherit."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import containers, tensors
from mathflow.check.state.history import is_open
from mathflow.check.state.scopes import Class
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import (
    ALREADY_REPORTED,
    Bound,
    Either,
    External,
    Function,
    Instance,
    Invocation,
    List,
    ShapeOf,
    Truth,
    Value,
)
from mathflow.check.stubs.common import variable
from mathflow.check.stubs.keras import base, members, switches, training, weights
from mathflow.check.stubs.keras.base import IDENTITY, INNER, WEIGHTS, Identity, LayerObject
from mathflow.check.stubs.keras.members import StandardLayer
from mathflow.check.stubs.keras.naming import Name
from mathflow.check.stubs.registry import Stub, returning
from mathflow.check.syntax import names
from mathflow.ops import layers
from mathflow.ops.values import Scalar, Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.conditions import flag
from mathflow.shapes.dtypes import DType
from mathflow.shapes.origin import Span
from mathflow.shapes.tensor import Batch, Tensor, format_shape

_LAYERS = {"tf.keras.layers.Layer", "tf.keras.Layer", "tf.keras.Model", "tf.keras.Sequential"}
_METRICS = {"tf.keras.metrics.Metric", "tf.keras.Metric"}
_LOSSES = {"tf.keras.losses.Loss", "tf.keras.Loss"}
_MODELS = {"tf.keras.Model", "tf.keras.Sequential"}
_REDUCTION, _AUTOCAST = "keras reduction", "autocast"
_MASKS, _COMPUTED_AS = "whether a tensor may carry a mask", "the dtype of the proof"


def _bases(instance: Instance) -> set[str]:
    return {base.name for base in instance.cls.lineage() if isinstance(base, External)}


def is_own_layer(instance: Instance) -> bool:
    """Tell whether all that it inherits from outside the user's code is what every layer has."""
    lineage = instance.cls.lineage()
    return _bases(instance) <= _LAYERS and not any(isinstance(base, Unknown) for base in lineage)


def extended_layer(cls: Class) -> str | None:
    """Return the layer with a rule of which a class changes no more than `call`, if any."""
    bases = (base.name for base in cls.lineage() if isinstance(base, External))
    base = next((name for name in bases if ".layers." in name and layers.has_rule(name)), None)
    own = ("build", "convolution_op", "compute_output_shape")
    return base if base and all(cls.member(name) is UNBOUND for name in own) else None


def inherited(ev: Evaluator, instance: Instance, name: str) -> Value:
    bases, inner = _bases(instance), instance.attributes.get(INNER)
    is_layer = bool(bases & _LAYERS) or isinstance(inner, LibraryObject)
    if name == "__init__":
        return Stub(_initialize, (instance,), unspread=True)
    if name == "__call__" and any(base.endswith(".LearningRateSchedule") for base in bases):
        return training.SCHEDULE
    if name == "__call__" and (is_layer or bases & (_METRICS | _LOSSES)):
        method = _call_layer if is_layer else _call_metric if bases & _METRICS else _call_loss
        return Stub(method, (instance,))
    if isinstance(inner, StandardLayer):
        found = inner.attribute(ev, name) if name == "call" else inner.particular(ev, name)
        if found is not UNBOUND:
            return found
    if bases & _METRICS and name in ("dtype", "reset_state"):
        return dtypes.ANY if name == "dtype" else returning(None)
    if (is_layer or bases & _METRICS) and name in ("add_weight", "add_variable"):
        return Stub(_add_weight, (instance,))
    if is_layer and name == "compute_dtype":
        return _dtype(ev, instance)
    if is_layer:
        return members.attribute(ev, instance, name)
    return training.common_attribute(ev, name) if "tf.Module" in bases else UNBOUND


def assign(ev: Evaluator, instance: Instance, name: str, value: Value) -> None:
    """Follow `instance.name = value`. Keras's base class takes some names for itself."""
    if name in ("trainable", "name", "_name") and base.identity_of(instance):
        members.assign(ev, instance, name, value)
        if name == "trainable":
            return
    ev.store.assign(instance.attributes.cell(name), value)


def _dtype(ev: Evaluator, instance: Instance) -> DType:
    identity = base.identity_of(instance)
    return as_computed(ev, identity.compute_dtype) if identity else dtypes.ANY


def as_computed(ev: Evaluator, dtype: Value) -> DType:
    """Return a layer's compute dtype, or the dtype variable that stands for it in this proof."""
    assert isinstance(dtype, DType)
    match ev.store.program_cell(_COMPUTED_AS, lambda: None).value:
        case (DType() as own, DType() as generic) if own == dtype:
            return generic
    return dtype


def _initialize(
    ev: Evaluator, call: Invocation, instance: Instance, /, *args: Value, **kwargs: Value
) -> Value:
    bases, kept = _bases(instance), dict[str, Value]()
    extended = extended_layer(instance.cls)
    if bases & (_METRICS | _LOSSES):
        dtype = kwargs.get("dtype") or switches.floatx(ev)
        name = Name(instance.cls.name, False)
        kept[IDENTITY] = Identity(name.text, name, *switches.policy_dtypes(dtype), is_layer=False)
        kept[_REDUCTION] = Unknown() if args else kwargs.get("reduction", "sum_over_batch_size")
    elif bases & _LAYERS or extended:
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
            kept[_AUTOCAST] = kwargs["autocast"]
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


def _add_weight(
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
        dtype = _dtype(ev, instance) if plain else dtypes.ANY
    made = tensors.apply_named(ev, "tf.zeros", call.passing(() if shape is None else shape, dtype))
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


def _shapes(ev: Evaluator, inputs: Value) -> Value:
    return containers.map_leaves(
        ev, inputs, lambda x: ShapeOf(x.shape) if isinstance(x, Tensor) else Unknown()
    )


def wrapped_build(instance: Instance, build: Bound) -> Value:
    """Return the user's `build` as Keras wraps it, so that the first call does not run it again."""
    return Stub(_run_build, (build,), unspread=True) if weights.is_layer(instance) else build


def _run_build(
    ev: Evaluator, call: Invocation, build: Bound, /, *args: Value, **kwargs: Value
) -> Value:
    assert isinstance(build.receiver, Instance)
    result = ev.call(build, replace(call.passing(*args, **kwargs), unspread=call.unspread))
    ev.store.write(build.receiver.attributes.cell("built"), True)
    return result


def _for_shapes(method: Function, given: dict[str, Value]) -> list[Value]:
    """A lone parameter gets the first argument's shape. Among several, `x_shape` is that of `x`."""
    wanted = [parameter.arg.removesuffix("_shape") for parameter in method.node.args.args[1:]]
    return [next(iter(given.values()), None)] if len(wanted) == 1 else list(map(given.get, wanted))


def _build(ev: Evaluator, instance: Instance, given: dict[str, Value], node: ast.AST) -> None:
    """Run `build` once, on the shapes of the arguments of `call`."""
    build = instance.cls.member("build")
    extends = isinstance(instance.attributes.get(INNER), LayerObject) and extended_layer(
        instance.cls
    )
    if extends and len(given) == 1:
        shape = _shapes(ev, *given.values())
        ev.call(inherited(ev, instance, "build"), Invocation(node, (shape,), indirect=True))
    built = instance.attributes.get("built") is True and not instance.shared
    if built or not isinstance(build, Function):
        return
    shapes = tuple(_shapes(ev, value) for value in _for_shapes(build, given))
    ev.store.write(instance.attributes.cell("built"), True)
    with ev.leniently() if ev.traced or ev.proving else nullcontext():
        ev.call(Bound(build, instance), Invocation(node, shapes or (Unknown(),), indirect=True))
    if ev.exhausted:
        ev.store.write(instance.attributes.cell(WEIGHTS), Unknown())


def prepare(ev: Evaluator, instance: Instance, method: Function, given: dict[str, Value]) -> None:
    """Do what Keras would before it runs a method: cast the inputs, and build the layer."""
    if not _bases(instance) & _LAYERS:
        return
    if method.name == "call" and instance.attributes.get(_AUTOCAST) is not False:
        _compute_in_dtype_of_inputs(ev, instance, method, given)
    if instance.attributes.store is not None:
        _build(ev, instance, given if method.name == "call" else {}, method.node)


def _compute_in_dtype_of_inputs(
    ev: Evaluator, instance: Instance, method: Function, given: dict[str, Value]
) -> None:
    """Keras casts floats to the layer's compute dtype, so a `Float` input stands for that dtype.

    The sublayers under the same policy then compute in it too, and the weights read as it.
    """
    found = (x.dtype for x in containers.leaves(tuple(given.values())) if isinstance(x, Tensor))
    generic = next((d for d in found if d.generic and d.kind == "float"), None)
    identity = base.identity_of(instance)
    if generic is None or identity is None or identity.compute_dtype.generic:
        return
    ev.store.program_cell(_COMPUTED_AS, lambda: None).value = (identity.compute_dtype, generic)
    read = [node.attr for node in ast.walk(method.node) if isinstance(node, ast.Attribute)]
    for name in dict.fromkeys([*instance.attributes.names(), *read]):
        value = instance.attributes.get(name)
        if isinstance(value, Tensor) and value.of_keras and value.dtype == identity.variable_dtype:
            ev.store.write(instance.attributes.cell(name), replace(value, dtype=generic))


def autocast(ev: Evaluator, value: Value, dtype: DType | None) -> Value:
    """Convert a layer's argument: arrays become tensors, and floats take the dtype, if any."""

    def convert(leaf: Value) -> Value:
        if not isinstance(leaf, Tensor):
            return leaf
        form = "tensor" if leaf.form in ("numpy", "literal") else leaf.form
        return replace(
            leaf, dtype=dtype if dtype and leaf.dtype.kind == "float" else leaf.dtype, form=form
        )

    converts = isinstance(value, Tensor) or containers.holds_tensors(value)
    return containers.map_leaves(ev, value, convert) if converts else value


def _call_layer(
    ev: Evaluator, call: Invocation, instance: Instance, /, *args: Value, **kwargs: Value
) -> Value:
    syntax = {k - 1 if isinstance(k, int) else k: node for k, node in call.syntax.items()}
    own = replace(call, args=args, syntax=syntax)
    identity, inner = base.identity_of(instance), instance.attributes.get(INNER)
    forward, infer = partial(_forward, instance), partial(_infer, instance)
    if identity is None:
        return forward(ev, own)
    if isinstance(inner, LayerObject) and instance.cls.member("call") is UNBOUND:
        return base.apply(ev, instance, identity, inner.forward, inner.infer, own)
    return base.apply(ev, instance, identity, forward, infer, own)


def _named(method: Function, call: Invocation) -> dict[str, Value]:
    taken = [parameter.arg for parameter in names.parameters(method.node.args)][1:]
    return dict(zip(taken, call.args, strict=False)) | call.kwargs


def _forward(instance: Instance, ev: Evaluator, call: Invocation) -> Value:
    method = instance.cls.member("call")
    if not isinstance(method, Function) or not call.values:
        return NotImplemented
    dtype = None if instance.attributes.get(_AUTOCAST) is False else _dtype(ev, instance)
    args = tuple(autocast(ev, value, dtype) for value in call.args)
    kwargs = {name: autocast(ev, value, dtype) for name, value in call.kwargs.items()}
    taken = [parameter.arg for parameter in names.parameters(method.node.args)][1:]
    given, start = _named(method, call.passing(*args, **kwargs)), ev.checkpoint()
    _build(ev, instance, given, call.node)
    if ev.failed_since(start):
        return ALREADY_REPORTED
    if "training" in taken and "training" not in given:
        # Keras hands on the `training` of the layer that is calling.
        kwargs["training"] = Truth(flag())
    elif "training" not in taken and not method.node.args.kwarg:
        kwargs.pop("training", None)

    def run(**mask: Value) -> Value:
        return ev.call(Bound(method, instance), call.passing(*args, **kwargs | mask))

    inputs = next(iter(given.values()), None)
    if "mask" in taken and given.get("mask") is None and "mask" not in taken[: len(args)]:
        ranked = isinstance(inputs, Tensor) and inputs.rank
        mask = (
            Tensor(dtypes.BOOL, inputs.shape[:-1])
            if isinstance(inputs, Tensor) and ranked
            else None
        )
        return _with_mask_if_needed(ev, run, mask)
    return run()


def _infer(instance: Instance, ev: Evaluator, call: Invocation) -> Value:
    """For symbolic tensors Keras takes the word of `compute_output_shape`, if there is one."""
    method, declares = (instance.cls.member(name) for name in ("call", "compute_output_shape"))
    if instance.cls.member("compute_output_spec") is not UNBOUND:
        with ev.quietly():
            return _forward(instance, ev, call)
    if not isinstance(declares, Function) or not isinstance(method, Function):
        return _forward(instance, ev, call)
    given = _named(method, call)
    _build(ev, instance, given, call.node)
    if instance.cls.member("build") is UNBOUND:
        # Keras runs `call` to build the sublayers, and only warns if that fails.
        with ev.quietly():
            _forward(instance, ev, call)
    return declared_result(ev, call, Bound(declares, instance), _for_shapes(declares, given))


def declared_result(
    ev: Evaluator, call: Invocation, function: Value, inputs: Iterable[Value]
) -> Value:
    """Return tensors of the shapes that a function gives for those of the inputs."""
    with ev.quietly():
        shape = ev.call(function, call.passing(*(_shapes(ev, value) for value in inputs)))
    return members.tensors_of_shape(ev, shape, call)


def note_mask(ev: Evaluator) -> None:
    """Learn that a layer has given its result a mask. No type shows which tensors carry it."""
    ev.store.program_cell(_MASKS, lambda: False).value = True


def _with_mask_if_needed(ev: Evaluator, run: Callable[..., Value], mask: Tensor | None) -> Value:
    """Keras hands on the mask that an input carries, which no type shows.

    After a layer has made a mask, the result has to hold with one and without. Before that, only
    a layer that cannot do without one is taken to get one.
    """
    start, mark = ev.checkpoint(), ev.store.mark()
    attempts: list[dict[str, Value]] = [{}, {"mask": mask}] if mask else []
    if ev.store.program_cell(_MASKS, lambda: False).value:
        attempts = [{"mask": Either(flag(), mask, None) if mask else Unknown()}, *attempts[::-1]]
    for arguments in attempts:
        result = run(**arguments)
        if ev.exhausted or not (ev.failed_since(start) or isinstance(result, Unknown)):
            return result
        ev.roll_back(start)
        ev.store.rewind(mark)
    return run()


def _call_loss(
    ev: Evaluator,
    call: Invocation,
    instance: Instance,
    y_true: Value,
    y_pred: Value,
    sample_weight: Value = None,
) -> Value:
    method = instance.cls.member("call")
    if isinstance(method, Function) and isinstance(y_true, Tensor) and isinstance(y_pred, Tensor):
        dtype = _dtype(ev, instance)
        ev.call(
            Bound(method, instance), call.passing(*(y.with_dtype(dtype) for y in (y_true, y_pred)))
        )
    reduction = instance.attributes.get(_REDUCTION if instance.attributes.store else "reduction")
    reduced = reduction in ("sum_over_batch_size", "sum", "mean")
    return Tensor(dtypes.ANY, () if reduced else (Batch(),))


def _call_metric(
    ev: Evaluator, call: Invocation, instance: Instance, /, *args: Value, **kwargs: Value
) -> Value:
    ev.call(ev.attribute(instance, "update_state", call.node), call.passing(*args, **kwargs))
    return ev.call(ev.attribute(instance, "result", call.node), call.passing())
