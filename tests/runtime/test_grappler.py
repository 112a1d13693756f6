"""Sums in branches and loops that Grappler would turn into an empty tensor."""

import numpy as np
import pytest
import tensorflow as tf

import mathflow as mf
from mathflow import Float32

B = mf.Dim("B")


def branch(x: Float32[B, 3]):
    if tf.reduce_sum(x) > 0:
        x = (x + x) + 1.0
    return x


def loop(x: Float32[B, 3]):
    for _ in tf.range(2):
        x = tf.sin(x + tf.reduce_mean(x) + tf.identity(x))
    return x


def branch_in_loop(x: Float32[B, 3]):
    for i in tf.range(3):
        if i > 0:
            x = tf.add_n([x, x]) + x[0]
    return x


def computed_term(x: Float32[B, 3]):
    if tf.reduce_sum(x) > 0:
        s = tf.sin(x)
        x = s + s
    return x


def thrice(x: Float32[B, 3]):
    for _ in tf.range(2):
        x = x + x + x
    return x


def mean_of_scalar(x: Float32[B, 3]):
    total = tf.reduce_sum(x)
    if total > 0:
        x = total + tf.reduce_mean(total) + x
    return x


def switch(x: Float32[B, 3]):
    def arm():
        return tf.cond(x[0, 0] > 0, lambda: x + 2.0 + x, lambda: x)

    return tf.switch_case(tf.shape(x)[0] % 2, [lambda: x + x + 1.0, arm])


def with_gradient(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return y, tape.gradient(y, x)


@pytest.mark.parametrize(
    "function", [branch, loop, branch_in_loop, computed_term, thrice, mean_of_scalar, switch]
)
def test_results_and_gradients_are_eagers(function):
    model = mf.model(function)
    for rows in (2, 3, 5):
        x = tf.fill([rows, 3], 0.5)
        np.testing.assert_allclose(model(x), function(x), rtol=1e-5, strict=True)
    for ours, eager in zip(with_gradient(model, x), with_gradient(function, x), strict=True):
        np.testing.assert_allclose(ours, tf.convert_to_tensor(eager), rtol=1e-5, strict=True)


def test_a_saved_model_gives_the_same(tmp_path):
    root, x = tf.Module(), tf.ones([2, 3])
    model = mf.model(branch_in_loop)
    root.serve = tf.function(lambda x: model(x), [tf.TensorSpec([None, 3])], autograph=False)
    tf.saved_model.save(root, tmp_path)
    served = tf.saved_model.load(tmp_path).serve(x)
    np.testing.assert_allclose(served, branch_in_loop(x), strict=True)
