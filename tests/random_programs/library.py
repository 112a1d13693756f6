"""Layers and functions that random programs import. Each maps float32 `[rows, 3]` to the same."""

import keras
import tensorflow as tf


def by_position(x):
    """Right only while the number of rows is static, as is much code that people write."""
    return x * tf.sin(tf.range(1.0, 65.0))[: x.shape[0], None]


class Positions(keras.layers.Layer):
    def call(self, x):
        return by_position(x)


class Gated(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.gate = _dense(activation="sigmoid")

    def call(self, x):
        return x * self.gate(x)


@tf.custom_gradient
def damped(x):
    return tf.tanh(x), lambda upstream: 0.5 * upstream


@tf.custom_gradient
def placed(x):
    return by_position(x), by_position


def _dense(**options):
    return keras.layers.Dense(3, kernel_initializer=keras.initializers.GlorotNormal(1), **options)


def _functional(layer):
    inputs = keras.Input([3])
    return keras.Model(inputs, _dense()(inputs) + layer(inputs))


dense, gated = _dense(activation="tanh"), Gated()
norm = keras.layers.LayerNormalization(epsilon=0.5)
stack = keras.Sequential([_dense(), keras.layers.Dropout(0.5), Gated()])
residual = _functional(Gated())
positions, activated = Positions(), _dense(activation=by_position)
as_lambda, joined = keras.layers.Lambda(by_position), _functional(Positions())

for _layer in (dense, gated, norm, stack, positions, activated, as_lambda):
    _layer(tf.ones([1, 3]))
