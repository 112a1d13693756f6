import math

import numpy as np
import tensorflow as tf

from tests.ops.draws import axis_of, integer, options
from tests.ops.oracle import T, any_dtype, call, case, nearly, pick, shape


def identities(sizes):
    return np.broadcast_to(np.eye(*sizes[-2:]), sizes) if len(sizes) > 1 else np.ones(sizes)


def regular(dtype, *sizes):
    """Return matrices of full rank, which every factorization accepts."""
    return T(dtype, *sizes, data=None if dtype == "string" else identities)


def squares(draw, *likely):
    n = integer(draw, 2, 3)
    sizes = nearly(draw, [*shape(draw, 0, 2, most=2), n, n], [n], [n, n + 1], [2, 1, n])
    return regular(any_dtype(draw, *likely or ("float32", "float64", "complex64")), *sizes)


def rectangles(draw):
    sizes = nearly(draw, shape(draw, 2, 3), [3])
    return regular(any_dtype(draw, "float32", "float64", "complex64"), *sizes)


@case(*(f"tf.linalg.{name}" for name in ("inv", "cholesky", "expm", "sqrtm")))
@case(*(f"tf.linalg.{name}" for name in ("det", "logdet", "slogdet")))
@case(*(f"tf.linalg.{name}" for name in ("eig", "eigh", "eigvals", "eigvalsh")))
def of_squares(draw):
    return call(squares(draw))


@case("tf.linalg.logm")
def logm(draw):
    return call(squares(draw, "complex64", "complex128"))


@case("tf.linalg.lu")
def lu(draw):
    return call(squares(draw), **options(draw, output_idx_type=[tf.int64]))


@case("tf.linalg.pinv", "tf.linalg.matrix_rank")
def of_rectangles(draw):
    return call(rectangles(draw))


@case("tf.linalg.qr")
def qr(draw):
    return call(rectangles(draw), **options(draw, full_matrices=[True]))


@case("tf.linalg.svd")
def svd(draw):
    return call(rectangles(draw), **options(draw, full_matrices=[True], compute_uv=[False]))


def norm_arguments(draw):
    x = T(any_dtype(draw, "float32", "complex64"), *shape(draw))
    axes = [axis_of(draw, len(x.shape)) for _ in range(2)]
    orders = [1, 2, math.inf, "fro", "euclidean", 3, 0.5, 0]
    return x, options(draw, ord=orders, axis=[axes[0], axes, tuple(axes), axes[:1]])


@case("tf.norm")
def norm(draw):
    x, keywords = norm_arguments(draw)
    return call(x, **keywords, keepdims=pick(draw, None, True))


@case("tf.linalg.normalize")
def normalize(draw):
    x, keywords = norm_arguments(draw)
    return call(x, **keywords)
