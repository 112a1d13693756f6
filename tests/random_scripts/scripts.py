"""Whole Keras scripts, drawn from a seed. Every second one has a mistake planted in it."""

import random
import textwrap
from typing import NamedTuple

from tests.random_scripts import data, networks
from tests.random_scripts.drawing import Draw

_IMPORTS = [
    "import keras\nfrom keras import layers",
    "from tensorflow import keras\nfrom tensorflow.keras import layers",
    "keras = tf.keras\nlayers = keras.layers",
]
_LOOP = """\
loss_fn, optimizer = keras.losses.get({loss}), keras.optimizers.SGD()
{decorator}def step(inputs, labels):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(loss_fn(labels, model(inputs, training=True)))
    optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
    return loss
for inputs, labels in {batches}:
    step(inputs, labels)"""
# What the body may stand in. Each is entered when the script runs.
_SETTINGS = {
    "top": "{}",
    "function": "def main():\n    {}\n\nif __name__ == '__main__':\n    main()",
    "loop": "for attempt in range(1):\n    {}",
    "branch": "if os.environ.get('NO_SUCH_VARIABLE') is None:\n    {}",
    "context": "with tf.device('/CPU:0'):\n    {}",
    "finally": "try:\n    {}\nexcept KeyboardInterrupt:\n    pass\nfinally:\n    print('done')",
    "caught": "try:\n    {}\nexcept Exception as error:\n    print(error)",
    "dead": "TRAIN = False\nif TRAIN:\n    {}",
}
# The kinds of mistake that a use of the model would never come upon.
_NO_PART_IN = {
    "use predict": ("labels", "loss", "metric", "last layer", "sample count"),
    "use loop": ("metric",),
}


class Script(NamedTuple):
    text: str
    features: frozenset[str]
    # The kind of mistake that was planted. Keras may let it pass, and a script without may raise.
    mistake: str | None
    is_known: bool


def generate(seed):
    text = _write(d := Draw(seed))
    if seed % 2 == 0:
        return Script(text, frozenset(d.features), None, d.is_known)
    # Each kind of mistake is as likely as any other, however many places it has.
    chance = random.Random(-seed)
    unused = {kind for use in d.features for kind in _NO_PART_IN.get(use, ())}
    kind = chance.choice(sorted(set(d.places) - unused))
    place = chance.choice([at for at, each in enumerate(d.places) if each == kind])
    text = _write(d := Draw(seed, place))
    return Script(text, frozenset(d.features), kind, d.is_known)


def _write(d):
    setting = _SETTINGS[d.pick("setting", " ".join([*_SETTINGS, "top", "top", "function"]))]
    body = "\n".join(_Body(d).lines())
    if "setting dead" in d.features:
        # A method that nothing calls is read too, and gets an error if it can only fail.
        body, d.definitions = "\n".join([*d.definitions, body]), []
    body = body if setting == "{}" else textwrap.indent(body, "    ").lstrip()
    head = f"import os\nimport numpy as np\nimport tensorflow as tf\n{d.choice(_IMPORTS)}\n"
    return "\n".join([head, *d.definitions, setting.format(body), ""])


class _Body:
    def __init__(self, d):
        self.d, self.style = d, d.pick("model", "sequential functional subclassed")
        several = self.style != "sequential"
        inputs = 1 + (several and d.maybe("two inputs", 0.4))
        outputs = 1 + (several and d.maybe("two outputs", 0.4))
        keeps_steps = inputs == 1 and d.maybe("labels at each step", 0.25)
        self.by_name = several and d.maybe("dicts", 0.4)
        self.stacks = [networks.stack(d, keeps_steps) for _ in range(inputs)]
        steps = self.stacks[0].gives[:-1]
        self.targets = [data.target(d, steps, f"out{i}") for i in range(outputs)]
        self.rows, self.size = d.randint(5, 7), d.choice([4, 5])

    def lines(self):
        d, heads = self.d, [target.head for target in self.targets]
        if d.maybe("unknown count", 0.15):
            d.is_known = False
        if self.style == "sequential":
            model = networks.sequential(d, self.stacks, heads)
        else:
            model = getattr(networks, self.style)(d, self.stacks, heads, self.by_name)
        if d.maybe("model from a function", 0.3):
            inside = [f"    {line}" for line in [*model, "return model"]]
            model = ["def make_model():", *inside, "model = make_model()"]
        uses = "fit fit fit evaluate predict batch" + " loop loop" * (len(self.targets) == 1)
        return [*self._data(""), *model, *getattr(self, f"_{d.pick('use', uses)}")()]

    def _data(self, suffix):
        d, kind = self.d, "validation " * bool(suffix)
        parts = [(f"x{i}", "input", s.takes, s.takes_ids) for i, s in enumerate(self.stacks)]
        parts += [(f"y{i}", "labels", t.labels, t.are_ids) for i, t in enumerate(self.targets)]
        cut = "" if d.is_known else "[: int(os.environ.get('NO_SUCH_VARIABLE', 99))]"
        for name, role, sample, are_ids in parts:
            rows = d.slip("sample count", self.rows, self.rows + 1, self.rows - 1)
            shape = (rows, *d.shape(kind + role, sample))
            yield f"{name}{suffix} = {data.array(d, shape, are_ids)}{cut}"

    def _arranged(self, letter, prefix, count, suffix):
        parts = [f"{letter}{i}{suffix}" for i in range(count)]
        if count > 1:
            parts = self.d.slip("structure", parts, parts[:1], parts[::-1])
        return networks.arranged(parts, prefix, self.by_name)

    def _x(self, suffix=""):
        return self._arranged("x", "in", len(self.stacks), suffix)

    def _y(self, suffix=""):
        return self._arranged("y", "out", len(self.targets), suffix)

    def _compile(self):
        losses = networks.arranged([t.loss for t in self.targets], "out", self.by_name)
        metrics = [f"[{target.metric}]" for target in self.targets]
        metrics = networks.arranged(metrics, "out", self.by_name) if metrics[1:] else metrics[0]
        return f"model.compile('sgd', loss={losses}, metrics={metrics})"

    def _fit(self):
        d, lines = self.d, [self._compile()]
        arguments = data.feed(d, self._x(), self._y(), self.size)
        are_arrays = "batch_size" in arguments
        is_weighable = are_arrays and len(self.targets) == 1
        if is_weighable and d.maybe("sample weights", 0.3):
            rows = d.slip("sample count", self.rows, self.rows + 1)
            steps = self.stacks[0].gives[:-1]
            arguments += f", sample_weight=np.ones({(rows, *d.shape('sample weights', steps))})"
        if d.maybe("validation data", 0.4):
            lines += self._data("_val")
            held_out = f"{self._x('_val')}, {self._y('_val')}"
            held_out = f"({held_out})" if d.random() < 0.6 else data.dataset(d, held_out, 4)
            arguments += f", validation_data={held_out}"
        elif are_arrays and d.maybe("validation split", 0.3):
            arguments += ", validation_split=0.25"
        return [*lines, f"model.fit({arguments.replace('{steps}', 'steps_per_epoch')}, verbose=0)"]

    def _evaluate(self):
        arguments = data.feed(self.d, self._x(), self._y(), self.size)
        return [self._compile(), f"model.evaluate({arguments.replace('{steps}', 'steps')})"]

    def _batch(self):
        method = self.d.choice(["train_on_batch", "test_on_batch"])
        return [self._compile(), f"model.{method}({self._x()}, {self._y()})"]

    def _predict(self):
        d, method = self.d, self.d.choice([".predict", ".predict_on_batch", ""])
        one = d.slip("one sample", d.choice(["[:1]", "[0][None]"]), "[0]")
        lines = [f"model{method}({self._x()})", f"result = model{method}({self._x(one)})"]
        if len(self.targets) == 1:
            axis = d.slip("axis of the result", -1, len(self.stacks[0].gives) + 1)
            lines.append(f"print(np.argmax(result, axis={axis}))")
        return lines

    def _loop(self):
        d = self.d
        decorator = "@tf.function\n" * d.maybe("tf.function", 0.5)
        batches = data.dataset(d, f"{self._x()}, {self._y()}", self.size)
        text = _LOOP.format(loss=self.targets[0].loss, decorator=decorator, batches=batches)
        return [f"model({self._x('[:1]')})", *text.split("\n")]
