"""Gaussian-process regression, in whichever floating dtype it is given."""

import math

import numpy as np
import tensorflow as tf

import mathflow as mf
from mathflow import Float

# The numbers of known points, of points asked about, and of coordinates.
N, M, D = mf.dims("N M D")


@mf.model
def kernel(a: Float[N, D], b: Float[M, D], length: Float[()]) -> Float[N, M]:
    offsets = (a[:, None] - b[None, :]) / length
    return tf.exp(-0.5 * tf.reduce_sum(offsets**2, axis=-1))


@mf.model
def noisy_factor(x: Float[N, D], length: Float[()], noise: float) -> Float[N, N]:
    return tf.linalg.cholesky(kernel(x, x, length) + noise * tf.eye(len(x), dtype=x.dtype))


@mf.model
def posterior(
    x: Float[N, D], y: Float[N], queries: Float[M, D], length: Float[()], noise: float
) -> tuple[Float[M], Float[M]]:
    """Return the mean and the variance at each query."""
    factor = noisy_factor(x, length, noise)
    v = tf.linalg.triangular_solve(factor, kernel(x, queries, length))
    whitened = tf.linalg.triangular_solve(factor, y[:, None])
    return (tf.transpose(v) @ whitened)[:, 0], 1 - tf.linalg.diag_part(tf.transpose(v) @ v)


@mf.model
def log_evidence(x: Float[N, D], y: Float[N], length: Float[()], noise: float) -> Float[()]:
    factor = noisy_factor(x, length, noise)
    misfit = tf.reduce_sum(tf.linalg.triangular_solve(factor, y[:, None]) ** 2)
    log_determinant = 2 * tf.reduce_sum(tf.math.log(tf.linalg.diag_part(factor)))
    return -0.5 * (misfit + log_determinant + len(y) * math.log(2 * math.pi))


def main() -> None:
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, size=(30, 1))
    y = np.sin(x[:, 0]) + rng.normal(scale=0.1, size=30)
    length = max(np.linspace(0.2, 4, 20), key=lambda tried: float(log_evidence(x, y, tried, 0.01)))
    print(f"the likeliest length scale is {length:.1f}")

    queries = np.linspace(0, 8, 5)
    means, variances = posterior(x, y, queries[:, None], length, 0.01)
    for query, mean, variance in zip(queries, means, variances, strict=True):
        print(f"sin({query}) = {np.sin(query):+.2f}, predicted {mean:+.2f} ± {variance**0.5:.2f}")


if __name__ == "__main__":
    main()
