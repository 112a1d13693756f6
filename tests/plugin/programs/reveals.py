"""`reveal_type` shows shapes where there are any, and else what mypy knows."""

import typing

import tensorflow as tf

import mathflow as mf
from mathflow import Float32

B = mf.Dim("B")


@mf.model
def widen(x: Float32[B, 2]):
    y = tf.concat([x, x], 1)
    for _ in range(3):
        reveal_type(y)  # reveals: Float32[B, 4]
    reveal_type([[1, 2]] @ [[3], [4]])  # reveals: Int32[1, 1]
    return y


def main(names: set[bytes]) -> None:
    typing.reveal_type(widen(tf.ones([5, 2])))  # reveals: Float32[5, 4]
    reveal_type(names)  # reveals: set[bytes]
