"""The 25 application problems of the Linnea compiler, in float64, most at a quarter of their sizes.

The formulas are those of `linnea/examples/application.py` in https://github.com/HPAC/linnea. The
forms by hand are model-written.
"""

from functools import partial
from typing import Annotated

import tensorflow as tf

import mathflow as mf
from benchmarks import problems
from benchmarks.algebra import gram, outer
from benchmarks.problems import CovarianceM, CovarianceN, K, M, N, WeightsN, divided, eye, whitened
from mathflow import Float64

CASES = []
problem = partial(problems.problem, CASES)
inv, t, substituted = tf.linalg.inv, tf.transpose, tf.linalg.triangular_solve
SymmetricN = Annotated[Float64[N, N], mf.Symmetric]


@problem(lambda x, y: divided(gram(x, x), gram(x, y)), N=625, M=125)
def least_squares(x: Float64[N, M], y: Float64[N, 1]):
    return inv(t(x) @ x) @ t(x) @ y


def _generalized(s, x, y):
    both = whitened(s, tf.concat([x, y], 1))
    moments = gram(both[:, :-1], both)
    return divided(moments[:, :-1], moments[:, -1:])


@problem(_generalized, N=625, M=125)
def generalized_least_squares(s: CovarianceN, x: Float64[N, M], y: Float64[N, 1]):
    return inv(t(x) @ inv(s) @ x) @ t(x) @ inv(s) @ y


def _projected(a, w, sides, c):
    weights = tf.linalg.diag_part(w)[:, None]
    return weights * (gram(a, divided(a @ (weights * t(a)), sides)) - c)


@problem(_projected, N=500, M=250)
def interior_point_1(a: Float64[M, N], w: WeightsN, b: Float64[M, 1], c: Float64[N, 1]):
    return w @ (t(a) @ inv(a @ w @ t(a)) @ b - c)


def _two_directions(a, w, b, c, x):
    image = a @ x
    return tf.split(_projected(a, w, tf.concat([b - image, image], 1), c * [0, 1]), 2, 1)


@problem(_two_directions, N=500, M=250)
def interior_point_2(
    a: Float64[M, N], w: WeightsN, b: Float64[M, 1], c: Float64[N, 1], x: Float64[N, 1]
):
    feasible = w @ t(a) @ inv(a @ w @ t(a)) @ (b - a @ x)
    return feasible, w @ (t(a) @ inv(a @ w @ t(a)) @ a @ x - c)


def _denoised(a, b, r, weights, y):
    filtered = tf.linalg.solve(a, t(b), adjoint=True)
    penalty = gram(r * tf.linalg.diag_part(weights)[:, None], r)
    return divided(outer(filtered, filtered) + penalty, filtered @ gram(filtered, y))


@problem(_denoised, N=500, M=499)
def signal_processing(
    a: Float64[N, N],
    b: Float64[N, N],
    r: Float64[M, N],
    weights: Annotated[Float64[M, M], mf.Diagonal],
    y: Float64[N, 1],
):
    fidelity = t(inv(a)) @ t(b) @ b @ inv(a)
    return inv(fidelity + t(r) @ weights @ r) @ fidelity @ y


def _blocks(l00, l11, l22, l21, l10, l20):
    x11, below = substituted(l11, eye(l11.shape[0])), substituted(l22, l21)
    return t(substituted(l00, t(l10), adjoint=True)), l20 + below @ x11 @ l10, x11, -below


@problem(_blocks, N=500, M=50, K=500)
def triangular_inversion(
    l00: Annotated[Float64[N, N], mf.LowerTriangular],
    l11: Annotated[Float64[M, M], mf.LowerTriangular],
    l22: Annotated[Float64[K, K], mf.LowerTriangular],
    l21: Float64[K, M],
    l10: Float64[M, N],
    l20: Float64[K, N],
):
    return l10 @ inv(l00), l20 + inv(l22) @ l21 @ inv(l11) @ l10, inv(l11), -(inv(l22) @ l21)


def _assimilated(b, h, r, y, x):
    scaled = whitened(r, h)
    return x + divided(divided(b, eye(b.shape[0])) + gram(scaled, scaled), y - h @ x)


@problem(_assimilated, N=500, K=50)
def ensemble_kalman_1(
    b: CovarianceN, h: Float64[N, N], r: CovarianceN, y: Float64[N, K], x: Float64[N, K]
):
    return x + inv(inv(b) + t(h) @ inv(r) @ h) @ (y - h @ x)


def _increment(b, h, r, y, x):
    spread = h @ b
    return gram(spread, divided(outer(spread, h) + r, y - h @ x))


@problem(_increment, N=1250, M=250, K=50)
def ensemble_kalman_2(
    b: CovarianceN, h: Float64[M, N], r: CovarianceM, y: Float64[M, K], x: Float64[N, K]
):
    return inv(inv(b) + t(h) @ inv(r) @ h) @ t(h) @ inv(r) @ (y - h @ x)


def _increment_by_root(root, h, r, y, x):
    seen = h @ root
    return root @ gram(seen, divided(outer(seen, seen) + r, y - h @ x))


@problem(_increment_by_root, N=1250, M=250, K=50)
def ensemble_kalman_3(
    root: Annotated[Float64[N, N], mf.LowerTriangular],
    h: Float64[M, N],
    r: CovarianceM,
    y: Float64[M, K],
    x: Float64[N, K],
):
    return root @ t(h @ root) @ inv(r + h @ root @ t(h @ root)) @ (y - h @ x)


def _restored(h, y, v, u):
    prior = v - u
    return prior + gram(h, divided(outer(h, h) + 0.5 * eye(h.shape[0]), y - h @ prior))


@problem(_restored, N=1250, M=250)
def image_restoration_1(h: Float64[M, N], y: Float64[M, 1], v: Float64[N, 1], u: Float64[N, 1]):
    return inv(t(h) @ h + 0.5 * eye(h.shape[1])) @ (t(h) @ y + 0.5 * (v - u))


def _back_projected(h, y, x):
    transposed = divided(outer(h, h), h)
    return t(transposed), x + gram(transposed, y - h @ x)


@problem(_back_projected, N=1250, M=250)
def image_restoration_2(h: Float64[M, N], y: Float64[M, 1], x: Float64[N, 1]):
    pseudoinverse = t(h) @ inv(h @ t(h))
    return pseudoinverse, pseudoinverse @ y + (eye(x.shape[0]) - pseudoinverse @ h) @ x


def _by_rows(w, s, a, x):
    rows = gram(s, a)
    weighted = rows @ w
    return x + gram(weighted, divided(outer(weighted, rows), t(s) - rows @ x))


@problem(_by_rows, N=1250, K=125)
def randomized_inversion_1(w: CovarianceN, s: Float64[N, K], a: Float64[N, N], x: Float64[N, N]):
    sketch = s @ inv(t(s) @ a @ w @ t(a) @ s) @ t(s)
    return x + w @ t(a) @ sketch @ (eye(a.shape[0]) - a @ x)


def _by_columns(w, s, a, x):
    columns = a @ s
    weighted = w @ columns
    return x + (s - x @ gram(a, s)) @ divided(gram(columns, weighted), t(weighted))


@problem(_by_columns, N=1250, K=125)
def randomized_inversion_2(w: CovarianceN, s: Float64[N, K], a: Float64[N, N], x: Float64[N, N]):
    sketch = s @ inv(t(s) @ t(a) @ w @ a @ s) @ t(s)
    return x + (eye(a.shape[0]) - x @ t(a)) @ sketch @ t(a) @ w


def _symmetric_update(x, miss, columns, dual):
    """`x - miss dual - dualᵀ missᵀ + dualᵀ columnsᵀ miss dual`, by one large product."""
    half = (miss - gram(dual, gram(columns, miss)) / 2) @ dual
    return x - half - t(half)


def _keeping_symmetry(w, s, a, x):
    columns = a @ s
    weighted = w @ columns
    dual = divided(gram(columns, weighted), t(weighted))
    return _symmetric_update(x, x @ columns - s, columns, dual)


@problem(_keeping_symmetry, N=1250, K=125)
def randomized_inversion_3(w: CovarianceN, s: Float64[N, K], a: SymmetricN, x: SymmetricN):
    theta = s @ inv(t(s) @ a @ w @ a @ s) @ t(s) @ a @ w
    miss = x @ a - eye(a.shape[0])
    return x - miss @ theta - t(miss @ theta) + t(theta) @ (a @ x @ a - a) @ theta


def _block_bfgs(s, a, x):
    columns = a @ s
    return _symmetric_update(x, x @ columns - s, columns, divided(gram(s, columns), t(s)))


@problem(_block_bfgs, N=1250, K=125)
def randomized_inversion_4(s: Float64[N, K], a: CovarianceN, x: SymmetricN):
    sketch = s @ inv(t(s) @ a @ s) @ t(s)
    return sketch + (eye(a.shape[0]) - sketch @ a) @ x @ (eye(a.shape[0]) - a @ sketch)


def _downdated(b, rows, spread, noise):
    half = whitened(outer(spread, rows) + noise * eye(rows.shape[0]), spread)
    return b - gram(half, half)


@problem(lambda w, a, b: 1.5 * _downdated(b, rows := gram(w, a), rows @ b, 2), K=156, N=250, M=1250)
def stochastic_newton_1(w: Float64[M, K], a: Float64[M, N], b: CovarianceN):
    inner = 2 * eye(w.shape[1]) + t(w) @ a @ b @ t(a) @ w
    return 1.5 * b @ (eye(b.shape[0]) - t(a) @ w @ inv(inner) @ t(w) @ a @ b)


@problem(lambda w, a: 2 * _downdated(eye(250), rows := gram(w, a), rows, 0.5), K=156, N=250, M=1250)
def stochastic_newton_2(w: Float64[M, K], a: Float64[M, N]):
    inner = 0.5 * eye(w.shape[1]) + t(w) @ a @ t(a) @ w
    return 2 * (eye(a.shape[1]) - t(a) @ w @ inv(inner) @ t(w) @ a)


@problem(lambda a, g, b: divided(gram(a, a) + gram(g, g), gram(a, b)), N=750, M=50)
def tikhonov_1(a: Float64[N, M], g: Float64[M, M], b: Float64[N, 1]):
    return inv(t(a) @ a + t(g) @ g) @ t(a) @ b


@problem(lambda a, b: divided(gram(a, a) + eye(50) / 4, gram(a, b)), N=750, M=50)
def tikhonov_2(a: Float64[N, M], b: Float64[N, 1]):
    return inv(t(a) @ a + 0.25 * eye(a.shape[1])) @ t(a) @ b


def _regularised(a, p, q, b, x):
    weighted = p @ a
    return x + divided(gram(weighted, a) + q, gram(weighted, b - a @ x))


@problem(_regularised, N=750, M=50)
def tikhonov_3(
    a: Float64[N, M], p: CovarianceN, q: CovarianceM, b: Float64[N, 1], x: Float64[M, 1]
):
    return inv(t(a) @ p @ a + q) @ (t(a) @ p @ b + q @ x)


@problem(_regularised, N=750, M=50)
def tikhonov_4(
    a: Float64[N, M], p: CovarianceN, q: CovarianceM, b: Float64[N, 1], x: Float64[M, 1]
):
    return x + inv(t(a) @ p @ a + q) @ t(a) @ p @ (b - a @ x)


@problem(lambda *given: given[-1] + _increment(*given), N=500, M=375)
def lmmse_1(c: CovarianceN, a: Float64[M, N], z: CovarianceM, y: Float64[M, 1], x: Float64[N, 1]):
    return c @ t(a) @ inv(a @ c @ t(a) + z) @ (y - a @ x) + x


@problem(lambda *given: given[-1] + _increment(*given), N=500, M=375)
def lmmse_2(c: CovarianceN, a: Float64[M, N], z: CovarianceM, y: Float64[M, 1], x: Float64[N, 1]):
    return inv(t(a) @ inv(z) @ a + inv(c)) @ t(a) @ inv(z) @ (y - a @ x) + x


def _filtered(p, h, r, y, x):
    spread = h @ p
    gain = t(divided(outer(spread, h) + r, spread))
    return gain, x + gain @ (y - h @ x), p - gain @ spread


@problem(_filtered, N=500, M=375)
def lmmse_3(c: CovarianceN, a: Float64[M, N], z: CovarianceM, y: Float64[M, 1], x: Float64[N, 1]):
    gain = c @ t(a) @ inv(a @ c @ t(a) + z)
    return gain, x + gain @ (y - a @ x), (eye(c.shape[0]) - gain @ a) @ c


@problem(_filtered, N=400, M=400)
def kalman_filter(
    p: CovarianceN, h: Float64[M, N], r: CovarianceM, y: Float64[M, 1], x: Float64[N, 1]
):
    gain = p @ t(h) @ inv(r + h @ p @ t(h))
    return gain, x + gain @ (y - h @ x), (eye(p.shape[0]) - gain @ h) @ p
