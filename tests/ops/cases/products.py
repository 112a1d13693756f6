import tensorflow as tf

from tests.ops.draws import axis_of, integer, options
from tests.ops.oracle import T, any_dtype, call, case, nearly, pick, shape


def factors(draw):
    batch, (m, k, n) = shape(draw, 0, 2), shape(draw, 3, 3)
    dtype = any_dtype(draw, "float32", "float64", "int32", "complex64")
    right = nearly(draw, [*pick(draw, batch, batch[1:], []), k, n])
    return T(dtype, *batch, m, k), T(nearly(draw, dtype, "float16"), *right)


@case("operator.matmul", "tf.matmul")
def plain_product(draw):
    return call(*factors(draw))


@case("tf.matmul")
def transposed_product(draw):
    a, b = factors(draw)
    b.shape = (*b.shape[:-2], *b.shape[-2:][::-1])
    return call(a, b, **{nearly(draw, "transpose_b", "transpose_a", "adjoint_b"): True})


@case("tf.matmul")
def widened_product(draw):
    a, b = (T(pick(draw, "int8", "uint8", "float32"), 2, 2) for _ in range(2))
    return call(a, b, output_type=pick(draw, tf.int32, tf.float32, tf.float64))


@case("tf.linalg.matvec")
def matvec(draw):
    a, b = factors(draw)
    b.shape = b.shape[:-1]
    return call(a, b, **options(draw, transpose_a=[True], adjoint_a=[True]))


@case("tf.linalg.cross")
def cross(draw):
    sizes, dtype = [*shape(draw, 0, 2), nearly(draw, 3)], any_dtype(draw, "float32")
    return call(T(dtype, *sizes), T(dtype, *nearly(draw, sizes)))


@case("tf.tensordot")
def tensordot_by_count(draw):
    inner, dtype = shape(draw, 0, 2), any_dtype(draw, "float32")
    a = T(dtype, *shape(draw, 0, 2), *inner)
    b = T(dtype, *nearly(draw, pick(draw, inner, inner[::-1])), *shape(draw, 0, 1))
    return call(a, b, nearly(draw, len(inner), -1, 3))


@case("tf.tensordot")
def tensordot_by_axes(draw):
    a, b = (T("float32", *shape(draw, 2, 3, least=2, most=3)) for _ in range(2))
    left, right = ([axis_of(draw, len(x.shape)) for _ in range(2)] for x in (a, b))
    forms = [left[0], right[0]], (left[:1], right[:1]), [left, right], [left, right[:1]], [[], []]
    return call(a, b, pick(draw, *forms))


EQUATIONS = [
    *("ij,jk->ik", "ij,jk", "ji", "ii->i", "ii", "i,i->", "i,j", "ij->", "bhqd, bhkd -> bhqk"),
    *("...ij,...jk->...ik", "...i,ij", "...i,...i", "i...->...", "i...j->j...i", "...i->i"),
    *("ij,jk,kl->il", "...i,ij,...j->...", "i,i,i", "ij->...ij", "aB,Bc"),
    *("ij->ii", "ij->k", "i1", "i.j", "...i...->i"),
]


@case("tf.einsum")
def einsum(draw):
    equation, dtype = pick(draw, *EQUATIONS), any_dtype(draw, "float32")
    batch, sizes, operands = shape(draw, 0, 2), {}, []
    for term in equation.partition("->")[0].replace("...", "*").split(","):
        axes = []
        for label in term.strip():
            size = sizes.setdefault(label, integer(draw, 1, 4))
            axes += pick(draw, batch, batch[1:]) if label == "*" else [size]
        operands.append(T(dtype, *nearly(draw, axes)))
    return call(equation, *nearly(draw, operands, operands[1:]))
