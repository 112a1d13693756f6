"""Each fix gives the text that a person would write, and the mistake is gone after it."""

from pathlib import Path

import pytest

from mathflow.check.workspace import Workspace
from mathflow.rewrite.edits import applied
from mathflow.rewrite.fixes import fixes_for

HEAD = """\
import numpy as np
import tensorflow as tf
import keras
from keras import layers
import mathflow as mf
x = tf.zeros([3, 4])
rows, ids, hot = np.zeros((64, 4)), np.zeros(64), np.zeros((64, 3))
"""
NET = "net = keras.Sequential([keras.Input((4,)), layers.Dense(3)])\n"


def analyse(text, name="script.py"):
    workspace, path = Workspace(), Path("/nowhere", name)
    workspace.set_text(path, text)
    return workspace.analyse(path)


def offered(text, name="script.py"):
    analysis = analyse(text, name)
    found = analysis.diagnostics
    assert found
    return [fix for each in found for fix in fixes_for(analysis.source, each, found)]


def marked(program):
    """Split a program whose changes are marked as «old|new» into its two versions."""
    before, after = [], []
    for index, part in enumerate(program.replace("»", "«").split("«")):
        old, new = part.split("|") if index % 2 else (part, part)
        before.append(old)
        after.append(new)
    return HEAD + "".join(before), HEAD + "".join(after)


CERTAIN = [
    "y = x - tf.reduce_mean(x, axis=1«|, keepdims=True»)",
    "y = x / tf.norm(x, axis=-1, keepdims=«False|True»)",
    "y = x / tf.reduce_sum(x, 1, «False|True»)",
    "y = x - keras.ops.max(x, 1«|, keepdims=True»)",
    "s = tf.eye(4)\nπ = 'é'; y = s / tf.reduce_sum(s, 1«|, keepdims=True»)",
    "m = tf.reduce_max(x, axis=1«|, keepdims=True»)\nn = tf.abs(m) + 1\ny = x / n\nz = x - m",
    "y = x - tf.reduce_mean(\n    x,\n    axis=1,  # rows\n«|    keepdims=True,\n»)",
    "y = x - tf.reduce_mean(\n    x, axis=1«|, keepdims=True»  # rows\n)",
    "y = x - tf.reduce_mean((x), (1)«|, keepdims=True»)",
    "y = x - tf.reduce_mean(x" + " + x" * 600 + ", 1«|, keepdims=True»)",
    "layers.Dense(3, activation='«sigmod|sigmoid»')",
    'layers.Dense(3, "«Sigmoid|sigmoid»")',
    "layers.Dense(3, «activaton|activation» = 'relu')",
    "@mf.model\ndef f(a: mf.Float32[3]):\n    return tf.«reduce_meen|reduce_mean»(a)",
    "@mf.model\ndef f(a: mf.Float32[3]):\n    return tf.«|nn.»leaky_relu(a)",
    "@mf.model\ndef f(a: mf.Float32[3]):\n    return tf.reduce_sum(a, «keep_dims|keepdims»=True)",
]
CHOICES = [
    # Another use of the reduction would change too.
    "m = tf.reduce_max(x, axis=1«|, keepdims=True»)\ny = x - m\nprint(m)",
    "def top(a):\n    return tf.reduce_max(a, 1«|, keepdims=True»)\ny = x - top(x)",
    "layers.Dense(3, activation='«rlu|relu»')",
    NET + "net.compile('sgd', '«|sparse_»categorical_crossentropy')\nnet.fit(rows, ids)",
    NET
    + "net.compile(loss=keras.losses.«Sparse|»CategoricalCrossentropy(True))\nnet.fit(rows, hot)",
    NET + "f = keras.losses.«|sparse_»categorical_crossentropy\n"
    "net.compile(loss=f)\nnet.fit(rows, ids)",
    "from keras.losses import CategoricalCrossentropy«|, SparseCategoricalCrossentropy»\n"
    + NET
    + "net.compile(loss=[«|Sparse»CategoricalCrossentropy()])\nnet.fit(rows, ids)",
    NET
    + "net.compile(loss='categorical_crossentropy', metrics=['«sparse_|»categorical_accuracy'])\n"
    "net.fit(rows, hot)",
    "net = keras.Sequential([layers.Dense(«5|3», input_dim=4)])\n"
    "net.compile(loss='categorical_crossentropy')\nnet.fit(rows, hot)",
    "net = keras.Sequential([\n    keras.Input((8, 8, 1)),\n"
    "«|    layers.Flatten(),\n»    layers.Dense(3),\n])\n"
    "net.compile(loss='categorical_crossentropy')\nnet.fit(np.zeros((64, 8, 8, 1)), hot)",
    "from keras.layers import (\n    Dense,\n«|    GlobalAveragePooling2D,\n»)\n"
    "def make():\n\tnet = keras.Sequential()\n\tnet.add(keras.Input((8, 8, 1)))\n"
    "«|\tnet.add(GlobalAveragePooling2D())\n»\tnet.add(Dense(3))\n\treturn net\n"
    "net = make()\nnet.compile(loss='categorical_crossentropy')\n"
    "net.fit(np.zeros((64, 8, 8, 1)), hot)",
    "i = keras.Input((8, 2))\nnet = keras.Model(i, layers.Dense(3)(«|layers.Flatten()(»i«|)»))\n"
    "net.compile(loss='categorical_crossentropy')\nnet.fit(np.zeros((64, 8, 2)), hot)",
    NET + "net.predict(rows[0]«|[None]»)",
    NET + "net.predict(«|(»rows[0] / 255«|)[None]»)",
    NET + "data = tf.data.Dataset.from_tensor_slices((rows, hot))\n"
    "net.compile(loss='mse')\nnet.fit(data«|.batch(32)»)",
    "keras.Sequential([keras.Input((5, 2)),"
    " layers.LSTM(4«|, return_sequences=True»), layers.GRU(4)])",
    "i = keras.Input((5, 2))\n"
    "h = layers.Bidirectional(layers.LSTM(4«|, return_sequences=True»))(i)\nlayers.GRU(4)(h)",
    "keras.Sequential([layers.Conv2D(4, 3, input_shape=(28, 28«|, 1»))])",
    "net = keras.Sequential()\nnet.add(layers.Dense(3, input_dim=«5|4»))\nnet.predict(rows)",
    "i = keras.Input(shape=[«64, |»4])\nkeras.Model(i, layers.Dense(3)(i)).predict(rows)",
    "tf.matmul(x, x«|, transpose_b=True»)",
    "tf.matmul(x, x, transpose_a=True, transpose_b=«True|False»)",
    "y = x @ «|tf.linalg.matrix_transpose(»x«|)»",
    "y = x * «|tf.cast(»tf.range(4)«|, tf.float32)»",
    "y = tf.add(«|tf.cast(»tf.range(4)«|, tf.float32)», x)",
]


@pytest.mark.parametrize("program", CERTAIN + CHOICES, ids=lambda program: program[-60:])
def test_a_fix_makes_the_marked_change(program):
    before, after = marked(program)
    results = {applied(before, fix.edits): fix.is_certain for fix in offered(before)}
    assert after in results, [text.removeprefix(HEAD) for text in results]
    assert results[after] == (program in CERTAIN)
    assert analyse(after).diagnostics == []


@pytest.mark.parametrize(
    "program",
    [
        "y = x - tf.cast(tf.argmax(x, axis=1), tf.float32)",
        "options = {'axis': 1}\ny = x - tf.reduce_mean(x, **options)",
        NET
        + "names = ['categorical_crossentropy']\nnet.compile(loss=names[0])\nnet.fit(rows, ids)",
    ],
)
def test_no_fix_is_offered_for_code_that_it_does_not_suit(program):
    assert offered(HEAD + program) == []


def test_a_fix_in_a_notebook_counts_from_the_cell_that_it_changes():
    cells = {1: HEAD, 3: "!ls\n%time m = tf.reduce_max(x, axis=1)", 4: "x - m"}
    ((_, (edit,), is_certain),) = offered(cells, "book.ipynb")
    assert (edit.cell, is_certain) == (3, True)
    assert applied(cells[3], [edit]) == "!ls\n%time m = tf.reduce_max(x, axis=1, keepdims=True)"
