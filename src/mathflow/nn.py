"""Three ops that TensorFlow 2 lacks, written in mathflow itself."""

from collections.abc import Sequence

import tensorflow as tf

from mathflow.annotations import Float, Int, Tensor, dims
from mathflow.decorator import model

__all__ = ["linear", "sequence_loss", "subsample"]

B, T, V, M, N = dims("B T V M N")


@model
def linear(x: Float[..., M], weights: Float[M, N], bias: Float[N] | None = None) -> Float[..., N]:
    """Return `x @ weights + bias` over the last axis of `x`, which may be a single vector."""
    product = tf.einsum("...m,mn->...n", x, weights)
    return product if bias is None else product + bias


@model
def sequence_loss(
    logits: Float[B, T, V],
    labels: Int[B, T],
    weights: Float[B, T] | None = None,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
) -> Float:
    """Return the weighted cross-entropy of each step, averaged over the axes that are asked for.

    The result is a scalar, `[B]`, `[T]` or `[B, T]`. An average divides by the sum of its
    weights, and is 0 where that is 0.
    """
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.cast(labels, tf.int64), logits)
    if weights is None:
        weights = tf.ones_like(losses)
    losses *= weights
    if average_across_timesteps and average_across_batch:
        return tf.math.divide_no_nan(tf.reduce_sum(losses), tf.reduce_sum(weights))
    if average_across_timesteps:
        return tf.math.divide_no_nan(tf.reduce_sum(losses, 1), tf.reduce_sum(weights, 1))
    if average_across_batch:
        return tf.math.divide_no_nan(tf.reduce_sum(losses, 0), tf.reduce_sum(weights, 0))
    return losses


@model
def subsample(x: Tensor, strides: Sequence[int]) -> Tensor:
    """Keep one element in `strides[i]` along each axis `i`, whose size the stride must divide."""
    assert len(strides) == len(x.shape), "there must be one stride for each axis"
    for size, stride in zip(x.shape, strides, strict=False):
        assert stride >= 1, "a stride must be positive"
        assert size % stride == 0, "each stride must divide the size of its axis"
    index = tuple(slice(None, None, stride) for stride in strides)
    # The rank is not known here. Each caller's check follows this body with the one that it has.
    return x[index]  # type: ignore[tensor-unchecked]
