"""Mathematics as textbooks write it: mathflow against tf.function, XLA and the best form by hand.

python benchmarks/algebra.py [NAME...]
"""

import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

import mathflow as mf
from mathflow import Float32

B, D, E, K, M, N, R, T = mf.dims("B D E K M N R T")
inv, solve, transpose = tf.linalg.inv, tf.linalg.solve, tf.transpose


def gram(a, b):
    return tf.matmul(a, b, transpose_a=True)


def outer(a, b):
    return tf.matmul(a, b, transpose_b=True)


def matrix_chain(a: Float32[N, K], b: Float32[K, M], v: Float32[M, 1]):
    return a @ b @ v


def krylov_step(a: Float32[N, N], v: Float32[N]):
    return tf.linalg.matvec(a @ a @ a, v)


def least_squares(x: Float32[N, D], y: Float32[N, 1]):
    return inv(transpose(x) @ x) @ transpose(x) @ y


def ridge(x: Float32[N, D], y: Float32[N, 1]):
    return inv(transpose(x) @ x + 0.1 * tf.eye(x.shape[1])) @ transpose(x) @ y


def weighted_least_squares(x: Float32[N, D], w: Float32[N], y: Float32[N, 1]):
    weights = tf.linalg.diag(w)
    return inv(transpose(x) @ weights @ x) @ transpose(x) @ weights @ y


def weighted_least_squares_by_hand(x, w, y):
    weighted = x * w[:, None]
    return solve(gram(weighted, x), gram(weighted, y))


def residuals(x: Float32[N, D], y: Float32[N, 1]):
    hat = x @ inv(transpose(x) @ x) @ transpose(x)
    return (tf.eye(x.shape[0]) - hat) @ y


def leverages(x: Float32[N, D]):
    return tf.linalg.diag_part(x @ inv(transpose(x) @ x) @ transpose(x))


def gradient_step(x: Float32[N, D], y: Float32[N, 1], w: Float32[D, 1]):
    return w - 0.1 * (transpose(x) @ x @ w - transpose(x) @ y)


def kalman_update(
    x: Float32[N, 1], p: Float32[N, N], h: Float32[M, N], r: Float32[M, M], z: Float32[M, 1]
):
    gain = p @ transpose(h) @ inv(h @ p @ transpose(h) + r)
    return x + gain @ (z - h @ x), (tf.eye(p.shape[0]) - gain @ h) @ p


def kalman_update_by_hand(x, p, h, r, z):
    hp = h @ p
    gain = outer(p, h) @ inv(outer(hp, h) + r)
    return x + gain @ (z - h @ x), p - gain @ hp


def gp_mean(k: Float32[N, N], cross: Float32[M, N], y: Float32[N, 1]):
    return cross @ inv(k + 0.1 * tf.eye(k.shape[0])) @ y


def gp_posterior(k: Float32[N, N], cross: Float32[M, N], prior: Float32[M, M], y: Float32[N, 1]):
    precision = inv(k)
    variance = tf.linalg.diag_part(prior - cross @ precision @ transpose(cross))
    return cross @ precision @ y, variance


def gp_posterior_by_hand(k, cross, prior, y):
    solved = solve(k, transpose(cross), adjoint=True)
    return gram(solved, y), tf.linalg.diag_part(prior) - tf.reduce_sum(cross * transpose(solved), 1)


def gp_weights(k: Float32[N, N], y: Float32[N, 1]):
    root = tf.linalg.cholesky(k)
    return inv(transpose(root)) @ inv(root) @ y


def centred(x: Float32[N, D]):
    n = x.shape[0]
    return (tf.eye(n) - tf.ones([n, n]) / n) @ x


def low_rank_adapter(x: Float32[B, D], w: Float32[D, E], a: Float32[D, R], b: Float32[R, E]):
    return x @ (w + 0.5 * a @ b)


def linear_attention(q: Float32[B, T, D], k: Float32[B, T, D], v: Float32[B, T, E]):
    return q @ tf.linalg.matrix_transpose(k) @ v


def normalised_attention(q: Float32[T, D], k: Float32[T, D], v: Float32[T, E]):
    scores = tf.exp(q) @ transpose(tf.exp(k))
    return scores / tf.reduce_sum(scores, 1, keepdims=True) @ v


def normalised_attention_by_hand(q, k, v):
    q, k = tf.exp(q), tf.exp(k)
    return q @ gram(k, v) / outer(q, tf.reduce_sum(k, 0, keepdims=True))


def portfolio_variance(w: Float32[N, 1], b: Float32[N, K], f: Float32[K, K], d: Float32[N]):
    covariance = b @ f @ transpose(b) + tf.linalg.diag(d)
    return transpose(w) @ covariance @ w


def portfolio_variance_by_hand(w, b, f, d):
    exposure = gram(b, w)
    return gram(exposure, f @ exposure) + gram(w, d[:, None] * w)


def trace_of_product(a: Float32[N, M], b: Float32[N, M]):
    return tf.linalg.trace(transpose(a) @ b)


def graph_smoothness(laplacian: Float32[N, N], x: Float32[N, D]):
    return tf.linalg.trace(x @ transpose(x) @ laplacian)


def woodbury(d: Float32[N], u: Float32[N, K], c: Float32[K, K], y: Float32[N, 1]):
    d_inv = tf.linalg.diag(1 / d)
    return (d_inv - d_inv @ u @ inv(c + transpose(u) @ d_inv @ u) @ transpose(u) @ d_inv) @ y


def woodbury_by_hand(d, u, c, y):
    scaled = u / d[:, None]
    return y / d[:, None] - scaled @ solve(c + gram(u, scaled), gram(scaled, y))


def graph_convolution(a: Float32[N, N], degree: Float32[N], x: Float32[N, D], w: Float32[D, E]):
    scale = tf.linalg.diag(tf.math.rsqrt(degree))
    return tf.nn.relu(scale @ a @ scale @ x @ w)


def graph_convolution_by_hand(a, degree, x, w):
    scale = tf.math.rsqrt(degree)[:, None]
    return tf.nn.relu(scale * (a @ (scale * (x @ w))))


def householder(v: Float32[N, 1], a: Float32[N, M]):
    return (tf.eye(v.shape[0]) - 2.0 * v @ transpose(v)) @ a


def projection(u: Float32[N, K], x: Float32[N, M]):
    return u @ transpose(u) @ x


def truncated_svd(u: Float32[N, K], s: Float32[K], v: Float32[M, K], x: Float32[M, B]):
    return u @ tf.linalg.diag(s) @ transpose(v) @ x


def mean_similarity(a: Float32[N, D], b: Float32[M, D]):
    return tf.reduce_mean(a @ transpose(b))


def last_logits(h: Float32[B, T, D], embedding: Float32[N, D]):
    return tf.einsum("btd,nd->btn", h, embedding)[:, -1]


@dataclass(frozen=True)
class Case:
    written: Callable
    by_hand: Callable
    # For each argument its shape, or a function that makes it from a generator.
    arguments: tuple
    dtype: tf.DType = tf.float32


def positive(n):
    return lambda rng: rng.uniform(0.5, 1.5, n)


def covariance(n):
    def make(rng):
        root = rng.normal(size=(n, n)) / np.sqrt(n)
        return root @ root.T + np.eye(n)

    return make


def case(written, by_hand, *arguments):
    return Case(written, by_hand, arguments)


SQUARE, COLUMN = (1000, 1000), (1000, 1)
CASES = [
    case(matrix_chain, lambda a, b, v: a @ (b @ v), SQUARE, SQUARE, COLUMN),
    case(krylov_step, lambda a, v: (a @ (a @ (a @ v[:, None])))[:, 0], SQUARE, (1000,)),
    case(least_squares, lambda x, y: solve(gram(x, x), gram(x, y)), (2000, 500), (2000, 1)),
    case(
        ridge,
        lambda x, y: solve(gram(x, x) + 0.1 * tf.eye(500), gram(x, y)),
        (2000, 500),
        (2000, 1),
    ),
    case(
        weighted_least_squares,
        weighted_least_squares_by_hand,
        (2000, 100),
        positive(2000),
        (2000, 1),
    ),
    case(residuals, lambda x, y: y - x @ solve(gram(x, x), gram(x, y)), (2000, 100), (2000, 1)),
    case(leverages, lambda x: tf.reduce_sum(x @ inv(gram(x, x)) * x, 1), (2000, 100)),
    case(
        gradient_step,
        lambda x, y, w: w - 0.1 * gram(x, x @ w - y),
        SQUARE,
        COLUMN,
        COLUMN,
    ),
    case(
        kalman_update,
        kalman_update_by_hand,
        COLUMN,
        covariance(1000),
        (20, 1000),
        covariance(20),
        (20, 1),
    ),
    case(
        gp_mean,
        lambda k, cross, y: cross @ solve(k + 0.1 * tf.eye(1000), y),
        covariance(1000),
        SQUARE,
        COLUMN,
    ),
    case(gp_posterior, gp_posterior_by_hand, covariance(1000), (200, 1000), (200, 200), COLUMN),
    case(
        gp_weights,
        lambda k, y: tf.linalg.cholesky_solve(tf.linalg.cholesky(k), y),
        covariance(1000),
        COLUMN,
    ),
    case(centred, lambda x: x - tf.reduce_mean(x, 0), (2000, 200)),
    case(
        low_rank_adapter,
        lambda x, w, a, b: x @ w + 0.5 * (x @ a) @ b,
        (8, 2000),
        (2000, 2000),
        (2000, 16),
        (16, 2000),
    ),
    case(linear_attention, lambda q, k, v: q @ gram(k, v), *[(4, 1000, 32)] * 3),
    case(normalised_attention, normalised_attention_by_hand, *[(2000, 64)] * 3),
    case(
        portfolio_variance,
        portfolio_variance_by_hand,
        COLUMN,
        (1000, 50),
        covariance(50),
        positive(1000),
    ),
    case(trace_of_product, lambda a, b: tf.reduce_sum(a * b), SQUARE, SQUARE),
    case(
        graph_smoothness,
        lambda laplacian, x: tf.reduce_sum(laplacian @ x * x),
        covariance(1000),
        (1000, 16),
    ),
    case(woodbury, woodbury_by_hand, positive(1000), (1000, 50), covariance(50), COLUMN),
    case(
        graph_convolution,
        graph_convolution_by_hand,
        SQUARE,
        positive(1000),
        (1000, 128),
        (128, 16),
    ),
    case(householder, lambda v, a: a - outer(2.0 * v, gram(a, v)), COLUMN, SQUARE),
    case(projection, lambda u, x: u @ gram(u, x), (1000, 20), SQUARE),
    case(
        truncated_svd,
        lambda u, s, v, x: u @ (s[:, None] * gram(v, x)),
        (1000, 100),
        (100,),
        (1000, 100),
        (1000, 10),
    ),
    case(
        mean_similarity,
        lambda a, b: tf.reduce_sum(tf.reduce_mean(a, 0) * tf.reduce_mean(b, 0)),
        (1000, 256),
        (1000, 256),
    ),
    case(last_logits, lambda h, e: outer(h[:, -1], e), (4, 128, 256), (4000, 256)),
]


def make_argument(spec, rng, dtype):
    array = spec(rng) if callable(spec) else rng.normal(size=spec) / np.sqrt(max(spec))
    return tf.constant(array, dtype)


def check_agreement(name, results):
    expected = tf.nest.flatten(results["tf.function"])
    for contender, result in results.items():
        for found, wanted in zip(tf.nest.flatten(result), expected, strict=True):
            tolerance = 2e-3 * np.abs(wanted).max()
            np.testing.assert_allclose(found, wanted, 0, tolerance, err_msg=f"{name}: {contender}")


def fastest_times(contenders, arguments, rounds):
    """Take turns, and keep each contender's best time, which other work disturbs least."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, function in contenders.items():
            turn_ends = time.perf_counter() + 0.02
            while (start := time.perf_counter()) < turn_ends:
                function(*arguments)
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def run(names=(), rounds=5, cases=CASES):
    """Return the seconds that each contender takes on each expression."""
    times = {}
    for each in cases:
        name = each.written.__name__
        if names and name not in names:
            continue
        rng = np.random.default_rng(0)
        arguments = [make_argument(spec, rng, each.dtype) for spec in each.arguments]
        contenders = {
            "mathflow": mf.model(each.written),
            "tf.function": tf.function(each.written),
            "XLA": tf.function(each.written, jit_compile=True),
            "by hand": tf.function(each.by_hand, autograph=False),
        }
        check_agreement(name, {key: function(*arguments) for key, function in contenders.items()})
        times[name] = fastest_times(contenders, arguments, rounds)
    return times


def speedup(row):
    return min(row["tf.function"], row["XLA"]) / row["mathflow"]


def main(names):
    times = run(names)
    columns = ["mathflow", "tf.function", "XLA", "by hand"]
    print(f"{'ms':24}" + "".join(f"{title:>13}" for title in [*columns, "speed-up", "to hand"]))
    for name, row in times.items():
        figures = [
            *(1000 * row[c] for c in columns),
            speedup(row),
            row["mathflow"] / row["by hand"],
        ]
        print(f"{name:24}" + "".join(f"{figure:13.2f}" for figure in figures))
    mean = statistics.geometric_mean(map(speedup, times.values()))
    print(f"Geometric mean of the speed-up over the faster peer: {mean:.1f}")


if __name__ == "__main__":
    main(sys.argv[1:])
