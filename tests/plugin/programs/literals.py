"""Literal arrays, which mypy alone takes for lists."""

import tensorflow as tf

import mathflow as mf
from mathflow import Float32, Int32

B = mf.Dim("B")


@mf.model
def product() -> Int32[2, 1]:
    return [[2, 0], [0, 1]] @ [[2], [3]]


@mf.model
def total() -> Int32[1]:
    return [1] + [2] + [3]


@mf.model
def no_annotation_at_all():
    return [2] * ([100] - [50])


@mf.model
def named(x: Float32[B, 2]) -> tuple[Float32[B, 2], Float32[2]]:
    a = [1.0, 2.0]
    b = [3, 4]
    c = -a + 0.5 * b
    a -= [1.0, 1.0]
    if tf.reduce_sum(a / b) > 0:
        c = abs(c) ** 2
    return x * c, [1.0, 2.0]


@mf.model
def operators():
    a = [[1.0, 2.0], [3.0, 4.0]]
    return a > 1.5, abs([1, -2]), ~[True, False], [[1, 2] - [k, k] for k in (1, 2)]


@mf.model
def bound_again(x: Float32[B, 2], steps: int) -> Float32[()]:
    w = [1.0, 2.0]
    w = [[1.0], [2.0]]
    w = x @ w
    loss = 0
    for _ in range(steps):
        loss = loss + tf.reduce_sum(w[:, 0])
    rows = [x, x]
    rows = tf.stack(rows)
    print(f"{rows.shape} and {w.dtype}", rows.shape)
    return tf.cast(loss, rows.dtype)


@mf.model
def after_other_alphabets(x: Float32[B, 2]) -> Float32[B, 1]:
    return tf.identity(x, "größe_模型".encode().hex()[:0] or None) @ ([[3.0], [4.0]] - [[1.0], [2.0]])


def shifted(x: Float32[B, 2]) -> Float32[B, 2]:
    shift = [1.0, 2.0] - [0.5, 0.5]
    return x + shift


@mf.model
def through_a_helper(x: Float32[B, 2]) -> Float32[B, 2]:
    def inner(y: Float32[B, 2]) -> Float32[B, 2]:
        return y @ ([[1.0, 0.0], [0.0, 1.0]] @ [[2.0, 0.0], [0.0, 2.0]])

    return inner(shifted(x))


def for_models_elsewhere(x: Float32[B, 2]) -> Float32[B, 2]:
    return x * ([4.0, 2.0] - [1.0, 1.0])


@mf.model
def beside_an_f_string(x: Float32[1], tag: str) -> Float32[2]:
    y = tf.concat([x, x], 0, name=f"a{tag}") + ([1.0] - [2.0])
    return tf.concat([y], 0, name="".join([tag, "b"])) + ([1.0] - [2.0])
