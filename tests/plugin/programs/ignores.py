"""`# type: ignore` works as it does for mypy's own errors."""

import tensorflow as tf

import mathflow as mf
from mathflow import Float32

B = mf.Dim("B")


def project(x: Float32) -> Float32:
    return x @ tf.ones([7, 2])


@mf.model
def silenced(x: Float32[B, 3]):
    a = x @ x  # type: ignore[tensor-shape]
    b = tf.matmul(
        x,
        x,  # type: ignore
    )
    c = project(x)  # type: ignore[tensor-shape]
    d = x + x  # type: ignore[tensor-shape]  # error: unused-ignore
    return a, b, c, d
