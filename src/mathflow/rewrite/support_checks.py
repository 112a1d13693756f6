"""Support functions that check the declared properties of matrices.

Each check returns the matrix, and gives its gradient the same structure.

This file is read as text and never imported, and so may name TensorFlow.

A custom gradient here captures no tensor. One that does fails in a second derivative through
`tf.function`, and in a loop of a SavedModel.
"""

from typing import Any

import tensorflow as tf

from mathflow.rewrite.support_solvers import _epsilon


def _promised(matrix: Any, holds: Any, what: Any, declared: Any) -> Any:
    """Fail unless a declaration holds. XLA drops assertions, so there the matrix becomes NaN."""
    claim = f"{what} is declared {declared}, but it is not"
    with tf.control_dependencies([tf.debugging.Assert(holds, [claim])]):
        if matrix.dtype.is_integer or not tf.__internal__.get_enclosing_xla_context():
            return tf.identity(matrix)
        return matrix * tf.cast(tf.where(holds, 1.0, float("nan")), matrix.dtype)


def _banded(matrix: Any, below: Any, above: Any, *claim: Any) -> Any:
    band = tf.linalg.band_part(matrix, below, above)
    return _promised(band, tf.reduce_all((band == matrix) | (band != band)), *claim)


def _lower_triangular(matrix: Any, what: Any) -> Any:
    return _banded(matrix, -1, 0, what, "lower triangular")


def _upper_triangular(matrix: Any, what: Any) -> Any:
    return _banded(matrix, 0, -1, what, "upper triangular")


def _diagonal(matrix: Any, what: Any) -> Any:
    return _banded(matrix, 0, 0, what, "diagonal")


def _scrambled(matrix: Any) -> Any:
    """A vector to try a large matrix of floats on, which is quicker than comparing its elements."""
    size = matrix.shape[-1]
    if size is None or size <= 128 or matrix.dtype not in (tf.float32, tf.float64):
        return None
    sines = tf.sin(tf.range(1, size + 1, dtype=matrix.dtype) ** 2)
    return sines + tf.sign(sines)


def _diagonal_of(matrix: Any, what: Any, positive: Any = False) -> Any:
    """Return the diagonal of a square matrix that is declared diagonal."""
    matrix = tf.convert_to_tensor(matrix)
    diagonal, probe = tf.linalg.diag_part(matrix), _scrambled(matrix)
    if positive:
        diagonal = _promised(diagonal, tf.reduce_all(diagonal > 0), what, "positive definite")

    def compared() -> Any:
        return tf.reduce_all(tf.linalg.set_diag(matrix, tf.zeros_like(diagonal)) == 0)

    if probe is None:
        return _promised(diagonal, compared(), what, "diagonal")
    passes = tf.reduce_all(tf.linalg.matvec(matrix, probe) == diagonal * probe)
    return _promised(diagonal, tf.cond(passes, lambda: True, compared), what, "diagonal")


def _symmetrised(matrix: Any, what: Any) -> Any:
    """Average a matrix with its transpose, from which only rounding may set it apart."""
    mirrored = tf.linalg.matrix_transpose(matrix)
    if matrix.dtype.is_integer:
        return _promised(matrix, tf.reduce_all(matrix == mirrored), what, "symmetric")
    scale = tf.sqrt(tf.reduce_max(tf.abs(matrix), -1, keepdims=True))
    allowed = _epsilon(matrix) ** (2 / 3) * scale * tf.linalg.matrix_transpose(scale)
    gap = mirrored - matrix
    return _promised(matrix + gap / 2, ~tf.reduce_any(tf.abs(gap) > allowed), what, "symmetric")


def _symmetric(matrix: Any, what: Any) -> Any:
    """A large matrix that acts on one scrambled vector as its transpose does is not transposed."""
    matrix = tf.convert_to_tensor(matrix)
    if (scrambled := _scrambled(matrix)) is None:
        return _symmetrised(matrix, what)

    @tf.custom_gradient  # type: ignore[untyped-decorator]
    def as_it_is(x: Any) -> Any:
        return tf.identity(x), lambda grad: (grad + tf.linalg.matrix_transpose(grad)) / 2

    scale = tf.sqrt(tf.abs(tf.linalg.diag_part(matrix)))
    probe = scrambled / scale
    gap = tf.linalg.matvec(matrix, probe) - tf.linalg.matvec(matrix, probe, transpose_a=True)
    passes = tf.reduce_all(tf.abs(gap) < 16 * matrix.shape[-1] ** 0.5 * _epsilon(matrix) * scale)
    return tf.cond(passes, lambda: as_it_is(matrix), lambda: _symmetrised(matrix, what))


def _is_definite(matrix: Any) -> Any:
    """Tell whether a symmetric matrix is positive definite, up to rounding."""
    matrix = tf.stop_gradient(matrix)
    slack = 4 * tf.cast(tf.shape(matrix)[-1], tf.float64) * _epsilon(matrix)
    wide = tf.cast(matrix, tf.float64)
    root = tf.linalg.cholesky(tf.linalg.set_diag(wide, tf.linalg.diag_part(wide) * (1 + slack)))
    return tf.reduce_all(tf.linalg.diag_part(root) > 0)


def _positive_definite(matrix: Any, what: Any) -> Any:
    """Past 128 rows only the diagonal is tested here, and the rest if the matrix is factorised."""
    matrix = _symmetric(matrix, f"{what} is declared positive definite, so it")
    positive = tf.reduce_all(tf.linalg.diag_part(matrix) > 0)
    holds = positive & _is_definite(matrix[..., :128, :128])
    return _promised(matrix, holds, what, "positive definite")


def _confirmed(factors: Any, declared: Any, what: Any) -> Any:
    """If a factorisation does not hold, test in full a declared matrix that went into it."""
    definite = tf.cond(factors.holds, lambda: True, lambda: _is_definite(declared))
    factors.matrix = _promised(factors.matrix, definite, what, "positive definite")
    return factors
