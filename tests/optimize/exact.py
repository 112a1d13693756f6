"""The little of TensorFlow that the accuracy tests are written in, on decimals of 70 digits."""

import decimal
from decimal import Decimal
from types import SimpleNamespace

import numpy as np

DIGITS = 70
STEP = Decimal(10) ** -30


def exactly(array):
    return np.vectorize(Decimal, otypes=[object])(np.asarray(array, np.float64))


def _eliminated(matrix, side):
    """Return the solution and the pivots, by Gauss-Jordan elimination."""
    rows, pivots = np.hstack([matrix, side]), []
    for i in range(len(rows)):
        best = i + np.abs(rows[i:, i]).argmax()
        rows[[i, best]] = rows[[best, i]]
        pivots.append(rows[i, i])
        rows[i] /= rows[i, i]
        others = np.arange(len(rows)) != i
        rows[others] -= np.outer(rows[others, i], rows[i])
    return rows[:, len(rows) :], pivots


def _log_abs_det(matrix):
    return sum(abs(pivot).ln() for pivot in _eliminated(matrix, matrix[:, :0])[1])


def _eye(size, dtype=None):
    return exactly(np.eye(size))


tf = SimpleNamespace(
    transpose=np.transpose,
    eye=_eye,
    ones=lambda shape, dtype=None: exactly(np.ones(shape)),
    reduce_sum=np.sum,
    linalg=SimpleNamespace(
        inv=lambda matrix: _eliminated(matrix, _eye(len(matrix)))[0],
        solve=lambda matrix, side: _eliminated(matrix, side)[0],
        slogdet=lambda matrix: (None, _log_abs_det(matrix)),
        logdet=_log_abs_det,
        diag=np.diag,
        diag_part=np.diag,
        trace=np.trace,
    ),
)


def value_and_derivatives(expression, arguments, weights, directions):
    """Return a value, and how its weighted sum changes as each argument moves in its direction."""
    with decimal.localcontext(prec=DIGITS):
        point = {name: exactly(array) for name, array in arguments.items()}
        value = np.asarray(eval(expression, {"tf": tf}, point))
        derivatives = []
        for name, direction in directions:
            moved = point | {name: point[name] + STEP * exactly(direction)}
            change = np.asarray(eval(expression, {"tf": tf}, moved)) - value
            derivatives.append(float(np.sum(change * exactly(weights)) / STEP))
    return value.astype(np.float64), np.array(derivatives)
