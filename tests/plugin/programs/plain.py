"""Plain TensorFlow, with no sign of mathflow."""

# mypy: allow-untyped-defs, allow-untyped-calls, no-check-untyped-defs

import tensorflow as tf

ROWS = tf.zeros([3, 4])
reveal_type(ROWS)  # reveals: Float32[3, 4]
reveal_type(str(3))  # reveals: str


def project(x):
    return tf.matmul(x, tf.ones([4, 2]))


def never_called():
    return tf.matmul(ROWS, ROWS)  # error: tensor-shape


def silenced():
    return tf.matmul(ROWS, ROWS)  # type: ignore[tensor-shape]


def doubtful():
    return tf.nn.softmax(tf.zeros([5, 1]))  # note: tensor-suspicious


tf.concat([ROWS, tf.zeros([3, 5])], 0)  # error: tensor-shape
