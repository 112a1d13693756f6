"""Making one of Keras's own layers or loss objects from the arguments of its class."""

from __future__ import annotations

from dataclasses import replace

from mathflow import ops
from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import arrays
from mathflow.check.state.history import open_size
from mathflow.check.state.store import Cell
from mathflow.check.state.values import External, Invocation, List, Value
from mathflow.check.stubs.common import as_size
from mathflow.check.stubs.keras import base, members, naming, switches, training, wrappers
from mathflow.check.stubs.keras.base import Identity, LayerObject
from mathflow.check.stubs.keras.layers import KerasLayer, as_setting, build, makes_mask
from mathflow.check.stubs.keras.naming import Name
from mathflow.check.stubs.registry import implements
from mathflow.ops import catalogue, layers
from mathflow.ops.layers import construction
from mathflow.ops.values import Problem, Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.tensor import Tensor, format_shape

# Arguments that only Keras 2 takes, and that change no type.
_OF_KERAS_2 = """
    batch_input_shape batch_size input_length weights dynamic fused renorm renorm_clipping
    renorm_momentum virtual_batch_size adjustment implementation
    kernel_layout bias_layout gamma_layout beta_layout moving_mean_layout moving_variance_layout
    embeddings_layout
"""
# Arguments of Keras 1 and 2 that leave a layer unknown.
_OUT_OF_DATE = """
    time_major init output_dim border_mode subsample subsample_length dim_ordering nb_filter nb_row
    nb_col nb_epoch filter_length pool_length stride inner_init inner_activation W_regularizer
    U_regularizer b_regularizer W_constraint b_constraint dropout_W dropout_U consume_less mode p
    bias dropout causal max_tokens height_factor mask_value oov_value max_values sparse
    beta_init gamma_init forget_bias_init
"""
# Keras's own names for the classes that the catalogue lists under an alias.
_CLASS_NAMES = {
    "GroupQueryAttention": "GroupedQueryAttention",
    **{f"{g}MaxPool{n}D": f"{g}MaxPooling{n}D" for g in ("", "Global") for n in (1, 2, 3)},
}


def around(identity: Identity, inner: Value, settings: dict[str, Value]) -> LayerObject | None:
    """Return a layer that wraps another, unless the wrapper's rule can see into that."""
    has_rules = isinstance(inner, KerasLayer) and layers.has_rule(
        f"tf.keras.layers.{identity.title}"
    )
    return None if has_rules else wrappers.around(identity, inner, settings)


@implements("tf.keras.layers.*", "tf.keras.losses.*")
def _construct(ev: Evaluator, call: Invocation, name: str) -> Value:
    if not layers.has_rule(name) or ops.find(name):
        return NotImplemented
    name = catalogue.canonical(name)
    rule, is_layer = layers.all_rules()[name], ".losses." not in name
    taken = list(construction.keywords(name, rule))
    given = dict(zip(taken, call.args, strict=False)) | call.kwargs
    if any(key in _OUT_OF_DATE.split() and key not in taken for key in given):
        return NotImplemented
    identity = _identify(ev, call, name, given)
    if identity.title == "RNN" and call.args and isinstance(call.args[0], List | tuple):
        stack = ev.call(External("tf.keras.layers.StackedRNNCells"), call.passing(call.args[0]))
        call = replace(call, args=(stack, *call.args[1:]))
    if len(call.args) == 1 and (wrapper := around(identity, call.args[0], call.kwargs)):
        return wrapper
    args = [as_setting(ev, value, call) for value in call.args]
    kwargs = {
        key: as_setting(ev, value, call)
        for key, value in call.kwargs.items()
        if key in taken or key not in _OF_KERAS_2.split()
    }
    # A loss takes no notice of the dtype policy.
    defaults: dict[str, Value] = {"dtype": switches.policy(ev) if is_layer else switches.floatx(ev)}
    if "data_format" in rule.settings:
        defaults["data_format"] = switches.data_format(ev)
    try:
        made = layers.construct(name, args, kwargs, defaults)
    except Problem as problem:
        return ev.refuse(call.node, problem)
    masks = makes_mask(made.title, given.get("mask_zero", False))
    inner = given.get("layer", given.get("cell"))
    # Journalled, so that another arm of a branch has no such layer, and not an unbuilt one.
    ev.store.write(cell := Cell(store=ev.store, name="layer"), made)
    layer = KerasLayer(cell, identity, wraps=inner, makes_mask=masks)
    return _embedding(ev, call, layer) if identity.title == "Embedding" else layer


def _embedding(ev: Evaluator, call: Invocation, layer: KerasLayer) -> Value:
    length, table = call.kwargs.get("input_length"), call.kwargs.get("weights")
    shape = (open_size(), open_size() if length is None else as_size(length))
    layer.identity.expected_input.value = Tensor(dtypes.INT32, shape)
    if not ev.in_plain_code:
        return layer
    if table is None:
        return _hold_to_constant(ev, call, layer)
    build(ev, call, layer, (None, None))
    tables = table if isinstance(table, List | tuple | Unknown) else (table,)
    ev.call(members.attribute(ev, layer, "set_weights"), call.passing(tables))
    return layer


def _hold_to_constant(ev: Evaluator, call: Invocation, layer: KerasLayer) -> Value:
    """Keras 3 broadcasts the array of a `Constant` initializer, and Keras 2 reshapes it."""
    sizes = (layer.layer.config[name] for name in ("input_dim", "output_dim"))
    table = Tensor.of(dtypes.ANY, map(as_size, sizes))
    match call.kwargs.get("embeddings_initializer"):
        case training.Constant(Tensor() as given) if arrays.differ(ev, given.count, table.count):
            if clash := arrays.broadcast_mistake(ev, given, table):
                needed, held = format_shape(table.shape), format_shape(given.shape)
                message = f"the embedding's table is {needed}, but its initializer holds {held}"
                fix = "take `input_dim` and `output_dim` from the shape of that array"
                return ev.refuse(call.node, Problem(message, notes=clash.notes, fix=fix))
    return layer


def _identify(ev: Evaluator, call: Invocation, name: str, given: dict[str, Value]) -> Identity:
    title, given = _CLASS_NAMES.get(name.rpartition(".")[2], name.rpartition(".")[2]), dict(given)
    if ".losses." in name:
        return Identity(title, Name(title, False), state=base.new_state(ev), is_layer=False)
    if title == "Embedding":
        given.pop("input_dim", None)
    elif title in ("SimpleRNN", "LSTM", "GRU") and "input_dim" in given:
        # This is what it means in Keras 2. Keras 3 cannot build it.
        given["input_shape"] = (given.get("input_length"), given.pop("input_dim"))
    if "Attention" in title:
        # It makes a `Dropout` of its own when it is built.
        naming.lose_count_of(ev, "dropout")
    return base.identify(ev, call, title, given)
