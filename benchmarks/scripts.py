"""`mathflow check` on a folder of plain Keras scripts, and on ten copies of it.

`python -m benchmarks scripts --scripts FOLDER` takes any folder, such as keras-core's examples.
Without one, it writes a folder of its own with as many scripts.
"""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import Figure
from benchmarks.checking import best_usage, compile_package

_SCRIPTS = 84
_COPIES = 10
_MOST_MEGABYTES = 300
# Each copy has sizes of its own, so that no cache makes the later ones cheap.
SCRIPT = """\
import keras
import tensorflow as tf
from keras import layers, ops

WIDTH = {width}
(x_train, y_train), (x_test, y_test) = keras.datasets.cifar10.load_data()
x_train, x_test = x_train.astype("float32") / 255, x_test.astype("float32") / 255
batches = tf.data.Dataset.from_tensor_slices((x_train, y_train)).shuffle(1024).batch(64)


class Gate(layers.Layer):
    def build(self, shape):
        self.kernel = self.add_weight(shape=(shape[-1], shape[-1]))

    def call(self, x):
        return x * ops.sigmoid(ops.matmul(x, self.kernel))


def block(x, filters):
    skip = layers.Conv2D(filters, 1, strides=2)(x)
    for strides in (2, 1):
        x = layers.Conv2D(filters, 3, strides=strides, padding="same")(x)
        x = layers.ReLU()(layers.BatchNormalization()(x))
    return layers.Add()([x, skip])


def build(depth=4):
    x = inputs = keras.Input((32, 32, 3))
    for level in range(depth):
        x = block(x, WIDTH * 2**level)
    x = layers.Reshape((-1, x.shape[-1]))(x)
    for _ in range(depth):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, WIDTH)(x, x))
    x = Gate()(layers.GlobalAveragePooling1D()(x))
    return keras.Model(inputs, layers.Dense(10, activation="softmax")(x))


model = build()
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(batches, epochs=10, validation_data=(x_test, y_test))
print(model.predict(x_test[:8]).argmax(axis=1))
"""


def run(folder: Path | None = None, rounds: int = 2) -> Iterator[Figure]:
    compile_package()
    with tempfile.TemporaryDirectory() as place:
        copies = [Path(place, f"copy_{number}") for number in range(_COPIES)]
        for copy in copies:
            if folder:
                shutil.copytree(folder, copy, ignore=shutil.ignore_patterns(".*"))
            else:
                _write_scripts(copy)
        check = ["-m", "mathflow", "check"]
        commands = {
            "peer": ["-c", "import tensorflow"],
            "one": [*check, str(copies[0])],
            "ten": [*check, place],
        }
        # Other people's scripts may well have mistakes.
        peer, one, ten = best_usage(commands, rounds, may_find_errors=bool(folder)).values()
    name = folder.resolve().name if folder else f"{_SCRIPTS} scripts"
    yield Figure(name, "s", one.seconds, "import tensorflow", peer.seconds, 2)
    yield Figure(f"{name}, memory", "MB", one.megabytes, "import tensorflow", peer.megabytes, None)
    yield Figure(f"{name}, memory", "MB", one.megabytes, "the limit", _MOST_MEGABYTES, 1)
    yield Figure("ten copies", "s", ten.seconds, "one copy", one.seconds, 11)
    yield Figure("ten copies, memory", "MB", ten.megabytes, "one copy", one.megabytes, 11)


def _write_scripts(folder: Path) -> None:
    folder.mkdir()
    for number in range(_SCRIPTS):
        (folder / f"script_{number}.py").write_text(SCRIPT.format(width=8 + number))
