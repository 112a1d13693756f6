"""Stacks of layers, with the shape of a sample after each, and the models that are made of them."""

import math
from typing import NamedTuple

_PROJECT = """\
class Project(layers.Layer):
    def __init__(self, rows, units):
        super().__init__()
        self.w = self.add_weight(shape=(rows, units))

    def call(self, x):
        return keras.ops.matmul(x, self.w)
"""
_SCALE = """\
class Scale(layers.Layer):
    def build(self, input_shape):
        self.factor = self.add_weight(shape=(input_shape[-1],), initializer="ones")

    def call(self, x):
        return x * self.factor
"""
_RESIDUAL = """\
class Residual(layers.Layer):
    def __init__(self, units):
        super().__init__()
        self.dense = layers.Dense(units)

    def call(self, x, training=False):
        return x + self.dense(x)
"""


class Stack(NamedTuple):
    # The shapes of one sample, before and after the layers.
    takes: tuple[int, ...]
    gives: tuple[int, ...]
    layers: list[str]
    takes_ids: bool = False


def stack(d, keeps_steps=False):
    """Draw the layers that turn one input into features: a vector, or one for each step."""
    kinds = "recurrent embedded sliding" if keeps_steps else " ".join(_KINDS)
    return _KINDS[d.pick("layers", kinds)](d, keeps_steps)


def _anywhere(d, width):
    """Return layers that keep a shape."""
    match d.choice(["none", "none", "plain", "project", "scale", "residual"]):
        case "plain":
            name = d.choice(["Dropout(0.1)", "BatchNormalization()", "LayerNormalization()"])
            return [f"layers.{name}"]
        case "project":
            d.define(_PROJECT)
            return [f"Project({d.size('custom layer', width)}, {width})"]
        case "scale":
            d.define(_SCALE)
            return ["Scale()"]
        case "residual":
            d.define(_RESIDUAL)
            return [f"Residual({d.size('custom layer', width)})"]
    return []


def _dense(d, keeps_steps):
    takes, units = (d.randint(2, 6),), d.choice([4, 6])
    layers = [f"layers.Dense({units}, activation='relu')", *_anywhere(d, units)]
    if d.maybe("reshape", 0.3):
        layers += [f"layers.Reshape(({d.size('reshape', units // 2)}, 2))", "layers.Flatten()"]
    return Stack(takes, (units,), layers)


def _convolutional(d, keeps_steps):
    takes = (d.randint(6, 9), d.randint(6, 9), d.choice([1, 3]))
    filters, kernel, strides = d.randint(2, 4), d.randint(1, 3), d.randint(1, 2)
    padding = d.choice(["valid", "same"])
    lost = kernel - 1 if padding == "valid" else 0
    sides = [math.ceil((side - lost) / strides) for side in takes[:2]]
    name = d.choice(["Conv2D", "SeparableConv2D"])
    written = d.slip("kernel", kernel, 10, 12) if padding == "valid" else kernel
    layers = [f"layers.{name}({filters}, {written}, strides={strides}, padding='{padding}')"]
    layers += _anywhere(d, filters)
    if d.random() < 0.5:
        pool = d.choice(["MaxPooling2D", "AveragePooling2D"])
        layers.append(d.slip("layer rank", f"layers.{pool}(2)", "layers.MaxPooling1D()"))
        sides = [side // 2 for side in sides]
    flat = math.prod(sides) * filters
    end, width = d.choice([("Flatten()", flat), ("GlobalAveragePooling2D()", filters)])
    if d.maybe("reshape", 0.3):
        end, width = f"Reshape(({d.size('reshape', flat)},))", flat
    layers += d.slip("no flatten", [f"layers.{end}"], [])
    return Stack(takes, (width,), layers + _anywhere(d, width))


def _over_steps(d, steps, keeps_steps):
    units, cell = d.randint(2, 4), d.choice(["LSTM", "GRU", "SimpleRNN"])
    layers = []
    if d.maybe("two recurrent layers", 0.2):
        layers.append(f"layers.SimpleRNN(2, return_sequences={d.slip('sequences', True, False)})")
    sequences = d.slip("sequences", keeps_steps, not keeps_steps)
    last = f"layers.{cell}({units}, return_sequences={sequences})"
    if d.maybe("bidirectional", 0.2):
        last, units = f"layers.Bidirectional({last})", 2 * units
    return (steps, units) if keeps_steps else (units,), [*layers, last, *_anywhere(d, units)]


def _recurrent(d, keeps_steps):
    takes = (d.randint(2, 3), d.randint(1, 4))
    return Stack(takes, *_over_steps(d, takes[0], keeps_steps))


def _embedded(d, keeps_steps):
    steps = d.randint(2, 3)
    gives, layers = _over_steps(d, steps, keeps_steps)
    return Stack((steps,), gives, ["layers.Embedding(20, 3)", *layers], takes_ids=True)


def _sliding(d, keeps_steps):
    takes, filters = (d.randint(4, 6), d.randint(1, 3)), d.randint(2, 4)
    padding = d.slip("padding", d.choice(["same", "causal"]), "valid")
    layers = [f"layers.Conv1D({filters}, 3, padding='{padding}')", *_anywhere(d, filters)]
    if keeps_steps:
        return Stack(takes, (takes[0], filters), layers)
    return Stack(takes, (filters,), layers + d.slip("no flatten", ["layers.GlobalMaxPool1D()"], []))


_KINDS = {
    "dense": _dense,
    "convolutional": _convolutional,
    "recurrent": _recurrent,
    "embedded": _embedded,
    "sliding": _sliding,
}


def _declared(d, takes):
    shape = d.shape("declared input", takes)
    return (None, *shape[1:]) if d.maybe("open axis", 0.15) and len(takes) == 2 else shape


def sequential(d, stacks, heads):
    (body,), layers = stacks, [*stacks[0].layers, *heads]
    way = d.pick("sequential", "input keyword deferred built")
    if way == "keyword" and layers[0].startswith("layers.") and "Bidirectional" not in layers[0]:
        layers[0] = f"{layers[0][:-1]}, input_shape={_declared(d, body.takes)})"
    elif way == "input":
        layers.insert(0, f"keras.Input({_declared(d, body.takes)})")
    if d.maybe("add", 0.5):
        lines = ["model = keras.Sequential()", *(f"model.add({layer})" for layer in layers)]
    else:
        lines = ["model = keras.Sequential([", *(f"    {layer}," for layer in layers), "])"]
    if way == "built":
        lines.append(f"model.build({(None, *_declared(d, body.takes))})")
    return lines


def _merged(d, stacks, features):
    """Return the expression that makes one tensor of the stacks' results."""
    if len(stacks) == 1:
        return features[0]
    listed = f"[{', '.join(features)}]"
    if d.maybe("sum of branches", 0.4):
        return f"{features[0]} + {{dense}}({features[1]})"
    axis = d.slip("merge", -1, 0)
    return f"{d.choice(['keras.ops', 'layers'])}.concatenate({listed}, axis={axis})"


def _adapter(d, stacks):
    return f"layers.Dense({d.size('merge', stacks[0].gives[-1])})"


def _structure(items, prefix, by_name):
    if len(items) == 1:
        return items[0]
    if by_name:
        return "{" + ", ".join(f"'{prefix}{i}': {item}" for i, item in enumerate(items)) + "}"
    return f"[{', '.join(items)}]"


def functional(d, stacks, heads, by_name):
    lines = []
    for i, body in enumerate(stacks):
        lines.append(f"in{i} = h{i} = keras.Input({_declared(d, body.takes)}, name='in{i}')")
        if d.maybe("nested model", 0.2):
            lines.append(f"h{i} = keras.Sequential([{', '.join(body.layers)}])(h{i})")
        else:
            lines += [f"h{i} = {layer}(h{i})" for layer in body.layers]
    merged = _merged(d, stacks, [f"h{i}" for i in range(len(stacks))])
    lines.append(f"h = {merged.format(dense='{dense}' in merged and _adapter(d, stacks))}")
    lines += [f"out{i} = {head}(h)" for i, head in enumerate(heads)]
    inputs = _structure([f"in{i}" for i in range(len(stacks))], "in", by_name)
    outputs = _structure([f"out{i}" for i in range(len(heads))], "out", by_name)
    return [*lines, f"model = keras.Model({inputs}, {outputs})"]


def subclassed(d, stacks, heads, by_name):
    made, run = [f"self.heads = [{', '.join(heads)}]"], []
    for i, body in enumerate(stacks):
        made.append(f"self.body{i} = [{', '.join(body.layers)}]")
        part = "" if len(stacks) == 1 else f"['in{i}']" if by_name else f"[{i}]"
        run += [f"h{i} = inputs{part}", f"for layer in self.body{i}:", f"    h{i} = layer(h{i})"]
    merged = _merged(d, stacks, [f"h{i}" for i in range(len(stacks))])
    if "{dense}" in merged:
        made.append(f"self.adapter = {_adapter(d, stacks)}")
    run.append(f"h = {merged.format(dense='self.adapter')}")
    outputs = [f"self.heads[{i}](h)" for i in range(len(heads))]
    run.append(f"return {_structure(outputs, 'out', by_name)}")
    lines = ["class Net(keras.Model):", "    def __init__(self):", "        super().__init__()"]
    lines += [*(" " * 8 + line for line in made), "", "    def call(self, inputs):"]
    d.define("\n".join([*lines, *(" " * 8 + line for line in run), ""]))
    return ["model = Net()"]


def arranged(items, prefix, by_name):
    """Return data for a model's inputs or outputs. A dataset takes no list, so it is a tuple."""
    text = _structure(items, prefix, by_name)
    return f"({text[1:-1]})" if text.startswith("[") else text
