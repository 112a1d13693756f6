"""Each way to write a type, and each kind of argument that a model takes."""

from typing import Annotated, NamedTuple, Optional, TypeAlias

import numpy as np
import tensorflow as tf

import mathflow as mf
from mathflow import Float, Float32, Int32, Tensor

B, D, H = mf.dims("B D H")
HEADS = 4

Gates = Float32[B, 2 * H]
Halves: TypeAlias = tuple[Float32[B, H], mf.Float32[B, 2 * H - H]]


class State(NamedTuple):
    hidden: Float32[B, H]
    heads: Float32[B, D // HEADS]


@mf.model
def halve(gates: Gates, size: Annotated[int, H]) -> Halves:
    return gates[:, :size], gates[:, size:]


@mf.model
def pair(x: Float32[B, 4]) -> list[Float32[B, 2]]:
    return tf.split(x, 2, axis=1)


@mf.model
def width(x: Float32[..., D]) -> int:
    return x.shape[-1]


@mf.model(jit=True)
def norm(x: Float[..., D], scale: Optional[Float[()]] = None):
    y: Float[...] = tf.norm(x, axis=-1)
    return y if scale is None else y * scale


@mf.model
def anything(x: Float32, y: Tensor[None, 3], z: "Int32[()]", state: State) -> Float32[B, H]:
    return state.hidden


@mf.extern
def foreign(x: Float32[B, D]) -> Float32[B, 2 * D]:
    return tf.concat([x, x], 1)


def callers() -> str:
    norm([[1.0, 2.0]])
    norm(np.ones((2, 3), np.float32), scale=2.0)
    norm(tf.Variable(tf.ones([2, 3]))).numpy()
    first, second = halve(tf.ones([3, 4]), 2)
    tf.matmul(first, second, transpose_b=True)
    norm.check()
    return norm.source
