"""Support functions that solve with, and take determinants of, matrices that have structure.

This file is read as text and never imported, and so may name TensorFlow.

A custom gradient here captures no tensor. One that does fails in a second derivative through
`tf.function`, and in a loop of a SavedModel.
"""

from typing import Any

import tensorflow as tf


def _epsilon(x: Any) -> Any:
    """The relative spacing of the numbers in a tensor."""
    bits = {tf.float64: 52, tf.float32: 23, tf.float16: 10, tf.bfloat16: 7}
    return 2.0 ** -bits[x.dtype.real_dtype]


# Diagonal and triangular matrices


def _eye_like(matrix: Any) -> Any:
    return tf.linalg.diag(tf.ones_like(tf.linalg.diag_part(matrix)))


def _nonzero(pivots: Any) -> Any:
    """Fail as `tf.linalg.inv` does on a diagonal or triangular matrix with these pivots."""
    check = tf.debugging.Assert(tf.reduce_all(tf.abs(pivots) > 0), ["Input is not invertible."])
    with tf.control_dependencies([check]):
        return tf.identity(pivots)


def _invertible(triangle: Any) -> Any:
    """`triangular_solve` would divide by a zero on the diagonal, where `solve` fails."""
    with tf.control_dependencies([_nonzero(tf.linalg.diag_part(triangle))]):
        return tf.identity(triangle)


def _pivot_slogdet(pivots: Any) -> Any:
    """`tf.linalg.slogdet` of a triangular matrix, from its diagonal."""
    sign = tf.stop_gradient(tf.reduce_prod(tf.sign(pivots), -1))
    return sign, tf.reduce_sum(tf.math.log(tf.abs(pivots)), -1)


def _pivot_logdet(pivots: Any) -> Any:
    """`tf.linalg.logdet` from pivots. It is NaN unless the matrix is positive definite."""
    return tf.reduce_sum(tf.math.log(tf.where(pivots > 0, pivots, float("nan"))), -1)


# General matrices


def _solve_together(matrix: Any, sides: Any, adjoint: Any) -> Any:
    """`tf.linalg.solve` for each right-hand side, with the matrix factorised once."""
    solution = tf.linalg.solve(matrix, tf.concat(sides, -1), adjoint=adjoint)
    parts = tf.split(solution, [tf.shape(side)[-1] for side in sides], -1)
    return [tf.ensure_shape(parts[index], side.shape) for index, side in enumerate(sides)]


def _solve_by_inverse(matrix: Any, inverse: Any, side: Any, adjoint: Any) -> Any:
    """One step of refinement makes a product with the inverse as accurate as a solve."""
    first = tf.matmul(inverse, side, adjoint_a=adjoint)
    residual = side - tf.matmul(matrix, first, adjoint_a=adjoint)
    return first + tf.matmul(inverse, residual, adjoint_a=adjoint)


# Symmetric matrices


class _Cholesky:
    """A symmetric matrix and its Cholesky factor, which is used only where it `holds`.

    It does not for a matrix that is indefinite or all but singular, which is then treated as a
    general one.
    """

    def __init__(self, matrix: Any) -> None:
        # A factorisation that breaks down has a gradient of NaN, even if nothing uses it.
        @tf.custom_gradient  # type: ignore[untyped-decorator]
        def without_nan(x: Any) -> Any:
            return tf.identity(x), lambda grad: tf.where(
                tf.math.is_nan(grad), tf.zeros_like(grad), grad
            )

        self.matrix = matrix = tf.convert_to_tensor(matrix)
        # Adding this zero lets a NaN from a user of the factor reach the matrix all the same.
        corner = matrix[..., :1, :1]
        self.root = tf.linalg.cholesky(without_nan(matrix)) + (corner - corner)
        # The least share of a diagonal element that elimination leaves.
        shares = tf.linalg.diag_part(self.root) ** 2 / tf.linalg.diag_part(matrix)
        self.least = tf.reduce_min(tf.where(shares > 0, shares, 0))
        self.holds = self.least > _epsilon(matrix) ** (2 / 3)


def _solve(factors: Any, side: Any) -> Any:
    return tf.cond(
        factors.holds,
        lambda: tf.linalg.cholesky_solve(factors.root, side),
        lambda: tf.linalg.solve(factors.matrix, side),
    )


def _quadratic(factors: Any, x: Any, only_diagonal: Any = False) -> Any:
    """`transpose(x) @ inv(matrix) @ x`, by one triangular solve in place of two."""

    def inner(a: Any, b: Any) -> Any:
        return tf.reduce_sum(a * b, -2) if only_diagonal else tf.matmul(a, b, transpose_a=True)

    def halved() -> Any:
        half = tf.linalg.triangular_solve(factors.root, x)
        return inner(half, half)

    return tf.cond(factors.holds, halved, lambda: inner(x, tf.linalg.solve(factors.matrix, x)))


def _trace_of_quotient(divisor: Any, dividend: Any) -> Any:
    """`trace(inv(b) @ a)`, from the factors of `b` and of `a`."""
    return tf.cond(
        divisor.holds & dividend.holds,
        lambda: tf.reduce_sum(tf.linalg.triangular_solve(divisor.root, dividend.root) ** 2),
        lambda: tf.linalg.trace(tf.linalg.solve(divisor.matrix, dividend.matrix)),
    )


def _logdet(factors: Any) -> Any:
    return 2 * tf.reduce_sum(tf.math.log(tf.linalg.diag_part(factors.root)), -1)


def _slogdet(factors: Any) -> Any:
    def definite() -> Any:
        log = _logdet(factors)
        return tf.ones_like(log), log

    return tf.cond(factors.holds, definite, lambda: tuple(tf.linalg.slogdet(factors.matrix)))


def _gain(prior: Any, h: Any, noise: Any, side: Any) -> Any:
    """`inv(inv(prior) + hᵀ inv(noise) h) hᵀ inv(noise) side`.

    That is `prior hᵀ inv(noise + h prior hᵀ) side`, which serves if its matrix is well conditioned.
    """
    spread = tf.matmul(h, prior)
    factors = _Cholesky(noise + tf.matmul(spread, h, transpose_b=True))

    def pushed_through() -> Any:
        return tf.matmul(spread, tf.linalg.cholesky_solve(factors.root, side), transpose_a=True)

    def as_written() -> Any:
        weighted = tf.matmul(h, tf.linalg.inv(noise), transpose_a=True)
        precision = tf.linalg.inv(prior) + tf.matmul(weighted, h)
        return tf.linalg.solve(precision, tf.matmul(weighted, side))

    return tf.cond(factors.least > 1 / 32, pushed_through, as_written)


# A diagonal matrix plus one of low rank


class _LowRank:
    """`diag(d) + u @ transpose(v)`, and the `small` matrix that stands for it where it `holds`.

    It does not if the update dwarfs the diagonal in just a few rows, where the small matrix would
    lose digits that the whole one keeps, or if the whole one is all but singular.
    """

    def __init__(self, d: Any, u: Any, v: Any, inverted: Any = False) -> None:
        self.d, self.u, self.v = d, u, v = [tf.convert_to_tensor(x) for x in (d, u, v)]
        weights = 1 + tf.norm(u, axis=1) * tf.norm(v, axis=1) / tf.abs(d)
        rows, rank = tf.shape(u)[0], tf.shape(u)[1]
        heaviest = tf.math.top_k(weights, tf.minimum(rank + 1, rows)).values
        even = tf.reduce_all(weights < 16 * tf.reduce_min(heaviest))
        # Dividing by a zero would spoil the gradient, even if nothing used the quotient.
        self.divisor = tf.where(even, d, 1)[:, None]
        update = tf.matmul(v, u / self.divisor, transpose_a=True)
        eye = tf.eye(rank, dtype=d.dtype)
        self.small = eye + update
        self.norm = tf.reduce_max(tf.reduce_sum(tf.abs(self.small), 1))
        self.holds = even & (self.norm * _epsilon(d) < 0.1)
        self.inverse = tf.linalg.inv(tf.where(self.holds, self.small, eye)) if inverted else None


def _whole(system: Any) -> Any:
    return tf.linalg.diag(system.d) + tf.matmul(system.u, system.v, transpose_b=True)


def _woodbury(system: Any, side: Any, adjoint: Any = False) -> Any:
    """Solve by Woodbury's identity. It cancels digits, which a step of refinement brings back."""
    d, (u, v) = system.divisor, ((system.v, system.u) if adjoint else (system.u, system.v))

    def once(b: Any) -> Any:
        inner = tf.matmul(v, b / d, transpose_a=True)
        if system.inverse is None:
            inner = tf.linalg.solve(system.small, inner, adjoint)
        else:
            inner = tf.matmul(system.inverse, inner, transpose_a=adjoint)
        return (b - tf.matmul(u, inner)) / d

    def in_full() -> Any:
        return tf.linalg.solve(_whole(system), side, adjoint)

    def refined() -> Any:
        x = once(side)
        step = once(side - d * x - tf.matmul(u, tf.matmul(v, x, transpose_a=True)))
        moved, size = (tf.reduce_sum(tf.abs(d) * y**2, 0) for y in (step, x))
        converged = tf.reduce_all(moved <= _epsilon(x) * system.norm * size)
        return tf.cond(converged, lambda: x + step, in_full)

    def by_identity() -> Any:
        return tf.cond(system.norm < 16, lambda: once(side), refined)

    return tf.cond(system.holds, by_identity, in_full)


def _push_through(system: Any, adjoint: Any = False) -> Any:
    """`inv(D + u vᵀ) u = inv(D) u inv(I + vᵀ inv(D) u)`, or the same for the transpose and `v`."""
    side = system.v if adjoint else system.u

    def by_identity() -> Any:
        return tf.transpose(
            tf.linalg.solve(system.small, tf.transpose(side / system.divisor), not adjoint)
        )

    return tf.cond(
        system.holds, by_identity, lambda: tf.linalg.solve(_whole(system), side, adjoint)
    )


def _low_rank_slogdet(system: Any) -> Any:
    """The matrix determinant lemma: `det(D + u vᵀ) = det(D) det(I + vᵀ inv(D) u)`."""

    def by_lemma() -> Any:
        (sign, log), small = _pivot_slogdet(system.d), tf.linalg.slogdet(system.small)
        return sign * small[0], log + small[1]

    return tf.cond(system.holds, by_lemma, lambda: tuple(tf.linalg.slogdet(_whole(system))))


def _low_rank_logdet(system: Any) -> Any:
    """The same for `tf.linalg.logdet`, where the update is positive semidefinite."""
    return tf.cond(
        system.holds & tf.reduce_all(system.d > 0),
        lambda: _pivot_logdet(system.d) + tf.linalg.slogdet(system.small)[1],
        lambda: tf.linalg.logdet(_whole(system)),
    )
