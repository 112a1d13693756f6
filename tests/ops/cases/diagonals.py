from tests.ops.draws import integer, options, tensor
from tests.ops.oracle import T, call, case, nearly, pick, shape


def matrices(draw):
    return nearly(draw, tensor(draw, 2, 4), T("float32", 3))


def band(draw):
    low = integer(draw, -3, 3)
    return pick(draw, low, (low, low + 1), [low, low], (low, low + 2), (low, low - 1))


@case("tf.linalg.matrix_transpose", "tf.linalg.adjoint", "tf.linalg.trace")
def of_matrices(draw):
    return call(matrices(draw))


@case("tf.linalg.band_part")
def band_part(draw):
    return call(matrices(draw), integer(draw, -2, 4), integer(draw, -2, 4))


@case("tf.linalg.diag_part")
def diag_part(draw):
    return call(matrices(draw), **options(draw, k=[band(draw)], align=["LEFT_RIGHT", "LEFT"]))


@case("tf.linalg.set_diag")
def set_diag(draw):
    x, k = tensor(draw, 2), pick(draw, 0, band(draw))
    count = [] if isinstance(k, int) or k[0] == k[1] else [abs(k[1] - k[0]) + 1]
    length = min(x.shape[-2:]) - pick(draw, 0, 1)
    diagonal = T(nearly(draw, x.dtype, "float64"), *nearly(draw, [*x.shape[:-2], *count, length]))
    return call(x, diagonal, k=k)


@case("tf.linalg.diag")
def diag(draw):
    x = nearly(draw, tensor(draw, 1), T("float32"))
    return call(x, **options(draw, k=[band(draw)], num_rows=[3, 4, 5], num_cols=[3, 4, 5]))


@case("tf.linalg.tensor_diag")
def tensor_diag(draw):
    return call(nearly(draw, tensor(draw, 1, 2), T("float32")))


@case("tf.linalg.tensor_diag_part")
def tensor_diag_part(draw):
    return call(T(tensor(draw).dtype, *nearly(draw, shape(draw, 1, 2) * 2, [2, 3], [2], [])))
