"""`clone_model`, and loading a model or its weights from a file that the program has saved."""

from __future__ import annotations

from dataclasses import replace

from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import branches, saved_files
from mathflow.check.state.values import Invocation, Value
from mathflow.check.stubs.keras import sequential, weights
from mathflow.check.stubs.keras.base import identity_of, new_state
from mathflow.check.stubs.keras.functional import Functional, ModelObject
from mathflow.check.stubs.keras.sequential import Sequential
from mathflow.check.stubs.registry import implements
from mathflow.ops.checks import Checks
from mathflow.ops.values import Problem


def _copy(ev: Evaluator, model: Value, *, compiled: bool) -> ModelObject | None:
    """A built model's copy has the same types, so the two share their layers' descriptions."""
    if not isinstance(model, Sequential | Functional) or model.endpoints is None:
        return None
    identity = replace(model.identity, is_copy=True, state=new_state(ev))
    identity.trainable.value = model.identity.trainable.value
    if compiled:
        identity.compiled.value = model.identity.compiled.value
    if isinstance(model, Functional):
        return replace(model, identity=identity)
    copy = sequential.new(ev, identity)
    cells = [(x.layers.cell, x.input, x.output) for x in (copy, model)]
    for new, old in zip(*cells, strict=True):
        ev.store.write(new, old.value)
    return copy


@implements("tf.keras.clone_model")
def _clone(ev: Evaluator, call: Invocation, model: Value) -> Value:
    return _copy(ev, model, compiled=False) or NotImplemented


@implements("Model.save", "Model.save_weights", "tf.keras.save_model", "tf.keras.saving.save_model")
def save(ev: Evaluator, call: Invocation, model: Value, filepath: Value, **options: Value) -> Value:
    if not ev.in_plain_code:
        return NotImplemented
    if not isinstance(filepath, str):
        saved_files.forget_all(ev)
    else:
        overwrites = options.get("overwrite", True) is True
        saved = _copy(ev, model, compiled=True) if overwrites else None
        ev.store.write(saved_files.cell(ev, filepath), saved)
    return None


@implements("tf.keras.callbacks.ModelCheckpoint")
def _checkpoint(
    ev: Evaluator, call: Invocation, filepath: Value, monitor: Value = None, **options: Value
) -> Value:
    saves_model = options.get("save_weights_only", False) is False
    return saved_files.Checkpoint(filepath) if saves_model else NotImplemented


@implements("tf.keras.load_model", "tf.keras.saving.load_model")
def _load(
    ev: Evaluator,
    call: Invocation,
    filepath: Value,
    custom_objects: Value = None,
    compile: Value = True,
    safe_mode: Value = True,
) -> Value:
    if not ev.in_plain_code or not isinstance(filepath, str):
        return NotImplemented
    saved = branches.resolve(ev, saved_files.cell(ev, filepath).value)
    return _copy(ev, saved, compiled=compile is True) or NotImplemented


@implements("Model.load_weights")
def _load_weights(
    ev: Evaluator, call: Invocation, model: Value, filepath: Value, /, **options: Value
) -> Value:
    """Only models with the same kinds of layers in the same order surely pair their weights."""
    if not ev.in_plain_code or options or not isinstance(filepath, str):
        return None
    saved = branches.resolve(ev, saved_files.cell(ev, filepath).value)
    pairs = [weights.sublayers(side) or [] for side in (model, saved)]
    titles = [[getattr(identity_of(layer), "title", None) for layer in side] for side in pairs]
    if titles[0] != titles[1] or not filepath.endswith((".h5", ".keras")):
        return None
    for title, layer, other in zip(titles[0], *pairs, strict=True):
        checks = Checks("load_weights", ev.solver)
        checks.subject = f"the saved weights do not fit the model's {title}"
        fix = "build the model as the saved one was built, or pass `skip_mismatch=True`"
        own, stored = (weights.weights(side) or [] for side in (layer, other))
        try:
            for a, b in zip(own, stored, strict=False) if len(own) == len(stored) else ():
                if a.type and b.type:
                    checks.same_shape(a.type.shape, b.type.shape, "its and the saved shapes", fix)
        except Problem as problem:
            return ev.refuse(call.node, problem)
    return None
