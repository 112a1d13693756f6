"""What reaches a model besides its arguments: Keras's masks and mode, and outside objects."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import mathflow as mf
from mathflow import Float32, Int32
from tests.runtime import saved

folder = saved.folder
B, T = mf.dims("B T")
IDS = tf.constant([[1, 2, 0], [2, 0, 0]])


class Dropping(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.dropout = keras.layers.Dropout(0.5)

    @mf.model
    def call(self, x: Float32[B, T]):
        return self.dropout(x)


@pytest.mark.parametrize("modes", [(False, True, False), (True, None, True)])
def test_a_layer_that_takes_no_training_still_hands_it_down(modes):
    network, x = keras.Sequential([Dropping()]), tf.ones([8, 8])
    for training in modes * 2:
        assert np.any(network(x, training=training) != x) == bool(training)
        with tf.GradientTape():
            assert np.any(network(x, training=training) != x) == bool(training)


class Scaling(keras.layers.Layer):
    def build(self, shape):
        self.scale = self.add_weight(shape=(), initializer="ones")

    @mf.model
    def call(self, x: Float32[B, T]):
        return x * self.scale


def test_a_stateless_call_uses_the_values_that_it_is_given():
    layer, x = Scaling(), tf.ones([1, 1])
    assert layer(x) == 1
    assert layer.stateless_call([tf.constant(3.0)], [], x)[0] == 3
    assert layer(x) == 1


class Pooling(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.pool, self.supports_masking = keras.layers.GlobalAveragePooling1D(), True

    def compute_mask(self, inputs, previous_mask):
        return None

    @mf.model
    def call(self, x: Float32[B, T, 4]):
        return self.pool(x)


def test_a_mask_goes_into_a_layer():
    layer, x = Pooling(), keras.layers.Embedding(3, 4, mask_zero=True)(IDS)
    assert_allclose(layer(x * 1), np.mean(x, axis=1), atol=1e-7)
    assert_allclose(layer(x), [np.mean(x[0, :2], axis=0), x[1, 0]], atol=1e-7)


@pytest.mark.parametrize("jit", [False, True, "auto"])
def test_a_mask_comes_out_with_its_result(jit):
    embedding = keras.layers.Embedding(3, 4, mask_zero=True)

    @mf.model(jit=jit)
    def embed(ids: Int32[B, T]):
        return embedding(ids)

    for ids in [IDS] * 9 + [IDS[:1], IDS[::-1]]:
        assert np.array_equal(embed(ids)._keras_mask, ids != 0)


@pytest.mark.parametrize(
    "change",
    [
        "settings['scale'] = 5.0",
        "offset = tf.constant(7.0)",
        "network.layers[0].trainable = False",
        "norms[0].trainable = False",
        "network = make()",
    ],
)
def test_a_new_size_sees_what_changed_outside(folder, change):
    net = folder.load("""
        import keras

        def make():
            return keras.Sequential([keras.layers.BatchNormalization(), keras.layers.Dense(2)])

        network, norms = make(), [keras.layers.BatchNormalization()]
        settings, offset = {"scale": 2.0}, tf.constant(1.0)

        def f(x: Float32[B, 2]):
            both = network(x, training=True) + norms[0](x, training=True)
            return both * settings["scale"] + offset
    """)
    model, x = mf.model(net.f), tf.random.stateless_normal([9, 2], [1, 2])
    for rows in (2, 3, 4):
        model(x[:rows])
    assert model.graph.pinned == set()
    exec(change, vars(net))
    for rows in (5, 6):
        assert_allclose(model(x[:rows]), net.f(x[:rows]), atol=1e-3)


@pytest.mark.parametrize("jit", [False, "auto"])
def test_recomputing_finds_the_variables_at_every_call(jit):
    weight = tf.Variable(2.0)

    @tf.recompute_grad
    @mf.model(jit=jit)
    def scaled(x: Float32[B]):
        return x * weight

    for size in [2] * 8 + [3, 4]:
        with tf.GradientTape() as tape:
            y = scaled(tf.ones([size]))
        assert tape.gradient(y, weight) == size
