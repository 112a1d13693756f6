"""What the sets of application problems share: their words, and operands made from annotations."""

import typing
from functools import partial
from typing import Annotated

import numpy as np
import tensorflow as tf

import mathflow as mf
from benchmarks.algebra import Case
from mathflow import Float64

K, M, N = mf.dims("K M N")
CovarianceN = Annotated[Float64[N, N], mf.PositiveDefinite]
CovarianceM = Annotated[Float64[M, M], mf.PositiveDefinite]
WeightsN = Annotated[Float64[N, N], mf.Diagonal, mf.PositiveDefinite]


def eye(size):
    return tf.eye(size, dtype=tf.float64)


def whitened(covariance, x):
    return tf.linalg.triangular_solve(tf.linalg.cholesky(covariance), x)


def divided(covariance, x):
    return tf.linalg.cholesky_solve(tf.linalg.cholesky(covariance), x)


def problem(cases, by_hand, **sizes):
    """Add the decorated function to `cases`, with well-conditioned operands of these sizes."""

    def add(written):
        hints = typing.get_type_hints(written, include_extras=True).values()
        cases.append(
            Case(written, by_hand, tuple(partial(_operand, x, sizes) for x in hints), tf.float64)
        )
        return written

    return add


def _operand(hint, sizes, rng):
    tensor, *properties = typing.get_args(hint) or [hint]
    shape = [sizes.get(str(axis), axis) for axis in tensor.axes]
    array = rng.normal(size=shape) / np.sqrt(max(shape))
    if shape[0] == shape[1]:
        array = np.eye(shape[0]) + array / 4
    if mf.Symmetric in properties or mf.PositiveDefinite in properties:
        array = (array + array.T) / 2
    if mf.Diagonal in properties:
        return np.diag(array.diagonal())
    return np.tril(array) if mf.LowerTriangular in properties else array
