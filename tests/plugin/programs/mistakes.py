"""What the engine reports."""

import tensorflow as tf

import mathflow as mf
from mathflow import Float32, Int32

B, N = mf.dims("B N")


@mf.model
def classify(x: Float32[B, 3], w: Float32[4, 10]) -> Float32[B, 10]:
    return tf.nn.softmax(x @ w)  # error: tensor-shape


@mf.model
def independent(x: Float32[B], n: Int32[B]):
    a = x + n  # error: tensor-dtype
    b = [[1, 2]] @ [[1, 2]]  # error: tensor-shape
    c = tf.constant([[1, 2], [3]])  # error: tensor-literal
    return a, b - [1], c


@mf.model
def stretched(x: Float32[N, 1], y: Float32[N]):
    return x - y  # error: tensor-suspicious


@mf.model
def lost(x: Float32[B]):
    return tf.raw_ops.Relu(features=x) + x  # note: tensor-unchecked


@mf.model
def retired(x: Float32[B]):
    return tf.log(x)  # error: tensor-unsupported


def project(x: Float32[B, N]) -> Float32:
    return x @ tf.ones([7, 2])  # error: tensor-shape


@mf.model
def through_a_helper(x: Float32[B, 3]):
    return project(x)


@mf.model
def fine(x: Float32[B, 2]) -> Float32[B, 2]:
    return x


fine(tf.zeros([8, 5]))  # error: tensor-shape
