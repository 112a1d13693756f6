import numpy as np

from tests.ops.cases.decompositions import regular
from tests.ops.draws import integer, options
from tests.ops.oracle import T, any_dtype, call, case, nearly, pick, shape


def system(draw):
    """Return a dtype, a batch shape, a number of equations and a right-hand side."""
    dtype = any_dtype(draw, "float32", "float64", "complex64")
    batch, n = shape(draw, 0, 2, most=3), integer(draw, 2, 4)
    sizes = [*nearly(draw, batch, batch[1:], [1] * len(batch)), n, integer(draw, 1, 3)]
    return dtype, batch, n, T(nearly(draw, dtype, "float64"), *nearly(draw, sizes))


def orders(draw, *sizes):
    def counting(sizes):
        return np.broadcast_to(np.arange(sizes[-1]), sizes)

    return T(nearly(draw, "int32", "int64", "float32"), *sizes, data=counting)


@case("tf.linalg.solve", "tf.linalg.triangular_solve", "tf.linalg.cholesky_solve")
def solve(draw):
    dtype, batch, n, rhs = system(draw)
    return call(regular(dtype, *batch, n, nearly(draw, n)), rhs)


@case("tf.linalg.lstsq")
def lstsq(draw):
    dtype, batch, n, rhs = system(draw)
    return call(regular(dtype, *batch, n, integer(draw, 1, 4)), rhs, **options(draw, fast=[False]))


@case("tf.linalg.banded_triangular_solve")
def banded_solve(draw):
    dtype, batch, n, rhs = system(draw)
    return call(T(dtype, *batch, integer(draw, 1, 4), n), rhs)


@case("tf.linalg.lu_reconstruct", "tf.linalg.lu_matrix_inverse")
def from_lu(draw):
    dtype, batch, n, _ = system(draw)
    return call(regular(dtype, *batch, n, n), orders(draw, *batch, nearly(draw, n, n + 1)))


@case("tf.linalg.lu_solve")
def lu_solve(draw):
    dtype, batch, n, rhs = system(draw)
    return call(regular(dtype, *batch, n, n), orders(draw, *batch, nearly(draw, n, n + 1)), rhs)


def tridiagonal(draw, dtype, batch, n):
    dtype = "bool" if dtype == "string" else dtype

    def main_only(sizes):
        return np.broadcast_to(np.arange(sizes[-2])[:, None] == 1, sizes)

    outer = T(dtype, *batch, nearly(draw, n, n - 1, n + 1), data=np.zeros)
    formats = {
        "compact": T(dtype, *batch, nearly(draw, 3, 2), n, data=main_only),
        "matrix": regular(dtype, *batch, n, nearly(draw, n)),
        "sequence": [outer, T(dtype, *batch, n), outer],
    }
    name = pick(draw, *formats)
    return formats[name], name


@case("tf.linalg.tridiagonal_matmul")
def tridiagonal_matmul(draw):
    dtype, batch, n, rhs = system(draw)
    diagonals, name = tridiagonal(draw, dtype, batch, n)
    return call(diagonals, rhs, name)


@case("tf.linalg.tridiagonal_solve")
def tridiagonal_solve(draw):
    dtype, batch, n, rhs = system(draw)
    diagonals, name = tridiagonal(draw, dtype, batch, n)
    rhs = pick(draw, rhs, T(dtype, *batch, n), T(dtype, *batch, 2, n))
    return call(diagonals, rhs, name, **options(draw, transpose_rhs=[True]))
