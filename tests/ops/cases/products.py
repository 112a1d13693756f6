from tests.ops.oracle import T, call, case, nearly, pick, shape


def factors(draw):
    batch, (m, k, n) = shape(draw, 0, 2), shape(draw, 3, 3)
    dtype = pick(draw, "float32", "float64", "int32", "complex64", "bool")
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
