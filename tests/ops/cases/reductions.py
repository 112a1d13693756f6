import tensorflow as tf

from tests.ops.oracle import T, any_dtype, call, case, nearly, pick, shape

NUMERIC = ["sum", "prod", "max", "min", "mean", "euclidean_norm", "logsumexp", "variance", "std"]


def reduction_of(*likely):
    def draw_call(draw):
        x = T(any_dtype(draw, *likely), *shape(draw, least=pick(draw, 1, 1, 0)))
        axis = pick(draw, None, 0, -1, 1, [0, 1], (-1, -2), [0, -1], [], 2, -3, 0.0)
        return call(x, axis, keepdims=pick(draw, False, True))

    return draw_call


case(*(f"tf.math.reduce_{name}" for name in NUMERIC), "tf.math.count_nonzero")(
    reduction_of("float32", "int32", "complex64")
)
case("tf.reduce_all", "tf.reduce_any")(reduction_of("bool"))


@case("tf.reduce_sum", "tf.reduce_prod", "tf.reduce_max", "tf.reduce_min")
def known_integers(draw):
    values = pick(draw, [2, 3, -4], [[1, 2], [3, 4]], 5, [2**20, 2**20])
    return call(values, axis=pick(draw, None, 0, []), keepdims=pick(draw, False, True))


@case("tf.math.lbeta")
def lbeta(draw):
    return call(T(any_dtype(draw, "float32"), *nearly(draw, shape(draw, 1), [])))


@case("tf.math.count_nonzero")
def count_as(draw):
    return call(T("bool", 2, 3), 1, dtype=tf.as_dtype(any_dtype(draw, "int32", "float32")))


@case("tf.argmax", "tf.argmin")
def position(draw):
    x = T(any_dtype(draw, "float32", "int32"), *nearly(draw, shape(draw, 1), [], [2, 0], [0, 2]))
    output_type = nearly(draw, tf.int64, tf.int32, tf.float32, tf.int16)
    return call(x, axis=pick(draw, None, -1, 1, -3, [0, 1]), output_type=output_type)


@case("tf.cumsum", "tf.math.cumprod", "tf.math.cumulative_logsumexp")
def cumulate(draw):
    x = T(any_dtype(draw, "float32", "int32"), *nearly(draw, shape(draw, 1), [], [2, 0]))
    return call(x, pick(draw, 0, -1, 1, 3, [0]), exclusive=pick(draw, False, True))
