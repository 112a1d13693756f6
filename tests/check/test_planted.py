"""Mistakes planted in a transformer whose sizes come from a config. Each really raises."""

import pytest
import tensorflow as tf

from mathflow.check.analysis import check_file
from mathflow.check.project import Project
from tests.checking import load, write

TRANSFORMER = """
import keras

@dataclass
class Config:
    vocabulary: int = 50
    context: int = 32
    width: int = 24
    heads: int = 4
    head_size: int = 10
    hidden: int = 96
    depth: int = 2

class Attention(keras.layers.Layer):
    def __init__(self, config: Config):
        super().__init__()
        self.config = config
        self.qkv = keras.layers.Dense(3 * config.heads * config.head_size)
        self.out = keras.layers.Dense(config.width)

    def split(self, x):
        b, t = tf.shape(x)[0], tf.shape(x)[1]
        x = tf.reshape(x, [b, t, self.config.heads, self.config.head_size])
        return tf.transpose(x, [0, 2, 1, 3])

    @mf.model
    def call(self, x: Float32[B, T, D], keep: Bool[B, T]) -> Float32[B, T, D]:
        c, (b, t, _) = self.config, x.shape
        q, k, v = map(self.split, tf.split(self.qkv(x), 3, axis=-1))
        scores = tf.matmul(q, k, transpose_b=True) / math.sqrt(c.head_size)
        causal = tf.linalg.band_part(tf.ones([t, t]), -1, 0) > 0
        scores = tf.where(causal & keep[:, None, None, :], scores, -1e9)
        mixed = tf.nn.softmax(scores) @ v
        merged = tf.transpose(mixed, [0, 2, 1, 3])
        return self.out(tf.reshape(merged, [b, t, c.heads * c.head_size]))

class Block(keras.layers.Layer):
    def __init__(self, config: Config):
        super().__init__()
        self.attention = Attention(config)
        self.gain = self.add_weight(shape=[config.width])
        self.up = self.add_weight(shape=[config.width, config.hidden])
        self.bias = self.add_weight(shape=[config.hidden])
        self.down = self.add_weight(shape=[config.hidden, config.width])

    def normalise(self, x):
        return x * tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True)) * self.gain

    @mf.model
    def call(self, x: Float32[B, T, D], keep: Bool[B, T]) -> Float32[B, T, D]:
        x = x + self.attention(self.normalise(x), keep)
        return x + tf.nn.gelu(self.normalise(x) @ self.up + self.bias) @ self.down

class Transformer(keras.Model):
    def __init__(self, config: Config):
        super().__init__()
        self.tokens = self.add_weight(shape=[config.vocabulary, config.width])
        self.positions = self.add_weight(shape=[config.context, config.width])
        self.blocks = [Block(config) for _ in range(config.depth)]

    @mf.model
    def call(self, ids: Int32[B, T]):
        x = tf.gather(self.tokens, ids) + self.positions[: ids.shape[1]]
        for block in self.blocks:
            x = block(x, ids > 0)
        return tf.einsum("btd,vd->btv", x, self.tokens)
"""
MISTAKES = [
    ("tf.matmul(q, k, transpose_b=True)", "tf.matmul(q, k)"),
    ("tf.matmul(q, k, transpose_b=True)", "tf.matmul(q, k, transpose_a=True)"),
    ("tf.nn.softmax(scores) @ v", "v @ tf.nn.softmax(scores)"),
    ("tf.nn.softmax(scores) @ v", "tf.matmul(tf.nn.softmax(scores), v, transpose_b=True)"),
    ("return tf.transpose(x, [0, 2, 1, 3])", "return x"),
    ("return tf.transpose(x, [0, 2, 1, 3])", "return tf.transpose(x, [0, 2, 3, 1])"),
    ("keep[:, None, None, :]", "keep[:, None, :]"),
    ("keep[:, None, None, :]", "keep"),
    ("tf.ones([t, t])", "tf.ones([t, c.head_size])"),
    ("tf.ones([t, t])", "tf.ones([c.context, c.context])"),
    ("3 * config.heads * config.head_size", "3 * config.width"),
    ("3 * config.heads * config.head_size", "6 * config.heads * config.head_size"),
    ("3, axis=-1)", "3, axis=1)"),
    ("[b, t, c.heads * c.head_size]", "[b, t, c.width]"),
    ("[b, t, c.heads * c.head_size]", "[b, -1, c.head_size]"),
    ("Dense(config.width)", "Dense(config.hidden)"),
    ("x * x, -1, keepdims=True", "x * x, -1"),
    ("shape=[config.width])", "shape=[config.hidden])"),
    ("shape=[config.hidden])", "shape=[config.width])"),
    ("[config.hidden, config.width]", "[config.width, config.hidden]"),
    (" @ self.down", ""),
    ("self.positions[: ids.shape[1]]", "self.positions"),
    ("[config.context, config.width]", "[config.width, config.context]"),
    ("btd,vd->btv", "btd,dv->btv"),
]
# These are right for sequences of the full length, and `explain` lists that as a requirement.
ONLY_A_REQUIREMENT = {"tf.ones([c.context, c.context])", "self.positions"}
# The block alone cannot tell whether the gain or the attention has the wrong width.
BLAMED_TWICE = {"shape=[config.hidden])"}


def diagnostics(folder, text):
    return check_file(Project(), write(folder, text)).diagnostics


def run(folder, text):
    program = load(folder, text.replace("@mf.model", ""))
    return program.Transformer(program.Config())(tf.ones([3, 6], tf.int32))


def test_the_right_transformer_is_clean(tmp_path):
    assert not diagnostics(tmp_path, TRANSFORMER)
    assert run(tmp_path, TRANSFORMER).shape == (3, 6, 50)


@pytest.mark.parametrize(("right", "wrong"), MISTAKES)
def test_a_mistake_is_reported(tmp_path, right, wrong):
    assert TRANSFORMER.count(right) == 1
    text = TRANSFORMER.replace(right, wrong)
    with pytest.raises((tf.errors.InvalidArgumentError, ValueError)):
        run(tmp_path, text)
    found = [diagnostic.render() for diagnostic in diagnostics(tmp_path, text)]
    expected = 0 if wrong in ONLY_A_REQUIREMENT else 2 if wrong in BLAMED_TWICE else 1
    assert len(found) == expected, "\n".join(found)
