"""A CIFAR-style network made of five models that call one another, for any batch size."""

from typing import NamedTuple

import tensorflow as tf

import mathflow as mf
from mathflow import Float32

B, H, W, C, F, M, N = mf.dims("B H W C F M N")


class Weights(NamedTuple):
    filters1: Float32[5, 5, 3, 64]
    shift1: Float32[64]
    filters2: Float32[5, 5, 64, 64]
    shift2: Float32[64]
    w3: Float32[8 * 8 * 64, 384]
    b3: Float32[384]
    w4: Float32[384, 192]
    b4: Float32[192]
    w5: Float32[192, 10]
    b5: Float32[10]


@mf.model
def stage(
    x: Float32[B, H, W, C], filters: Float32[5, 5, C, F], shift: Float32[F]
) -> Float32[B, (H + 1) // 2, (W + 1) // 2, F]:
    active = tf.nn.relu(tf.nn.conv2d(x, filters, strides=1, padding="SAME") + shift)
    pooled = tf.nn.max_pool2d(active, ksize=2, strides=2, padding="SAME")
    return tf.nn.local_response_normalization(pooled, 4, alpha=0.001 / 9, beta=0.75)


@mf.model
def dense(x: Float32[B, M], w: Float32[M, N], b: Float32[N]) -> Float32[B, N]:
    return x @ w + b


@mf.model
def features(images: Float32[B, 32, 32, 3], weights: Weights) -> Float32[B, 8, 8, 64]:
    x = stage(images, weights.filters1, weights.shift1)
    return stage(x, weights.filters2, weights.shift2)


@mf.model
def head(maps: Float32[B, 8, 8, 64], weights: Weights) -> Float32[B, 10]:
    x = tf.reshape(maps, [-1, 8 * 8 * 64])
    x = tf.nn.relu(dense(x, weights.w3, weights.b3))
    x = tf.nn.relu(dense(x, weights.w4, weights.b4))
    return dense(x, weights.w5, weights.b5)


@mf.model
def network(images: Float32[B, 32, 32, 3], weights: Weights) -> Float32[B, 10]:
    return head(features(images, weights), weights)


def initial_weights() -> Weights:
    def layer(*shape: int) -> tuple[Float32, Float32]:
        kernel = tf.random.normal(shape, stddev=0.04)
        return tf.Variable(kernel), tf.Variable(tf.fill(shape[-1:], 0.1))

    return Weights(
        *layer(5, 5, 3, 64),
        *layer(5, 5, 64, 64),
        *layer(8 * 8 * 64, 384),
        *layer(384, 192),
        *layer(192, 10),
    )


def main() -> None:
    weights = initial_weights()
    print(f"stage{stage.signature}")
    for batch in (1, 8):
        images = tf.random.uniform([batch, 32, 32, 3])
        print(f"{images.shape} -> {network(images, weights).shape}")


if __name__ == "__main__":
    main()
