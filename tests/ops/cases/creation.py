import tensorflow as tf
from hypothesis import strategies as st

from tests.ops.draws import axis_of, integer, options, positions, tensor
from tests.ops.oracle import DTYPES, T, any_dtype, call, case, nearly, pick, shape

DATA = [1, 2.5, [1, 2, 3, 4], [[1, 2], [3, 4.5]], [True], "a", [], [[1], [2, 3]], 2**40, [1j], None]


def dtype(draw):
    return tf.as_dtype(any_dtype(draw, "float32", "int32"))


def sizes(draw):
    return nearly(draw, shape(draw, least=0), 3, [2, -1], [2.0], [None], [[2, 2]])


@case("tf.constant")
def constant(draw):
    keywords = options(draw, dtype=[dtype(draw)], shape=[[2, 2], [4], [], [3]])
    return call(pick(draw, *DATA), **keywords)


@case("tf.constant", "tf.convert_to_tensor")
def cast_data(draw):
    return call(pick(draw, [1, 0], [True], [-300], [0.5]), tf.as_dtype(pick(draw, *DTYPES)))


@case("tf.convert_to_tensor")
def convert(draw):
    x = tensor(draw)
    if draw(st.booleans()):
        # Eagerly, a list of tensors can be cast by way of NumPy. That fails in any trace.
        return call([x, T(x.dtype, *nearly(draw, x.shape))])
    value = pick(draw, *DATA, x)
    return call(value, **options(draw, dtype=[dtype(draw)], dtype_hint=[tf.float64, tf.int64]))


@case("tf.zeros", "tf.ones")
def uniform(draw):
    return call(sizes(draw), **options(draw, dtype=[dtype(draw), "int64"]))


@case("tf.zeros_like", "tf.ones_like")
def uniform_like(draw):
    return call(pick(draw, tensor(draw), [1, 2], 0.5), **options(draw, dtype=[dtype(draw)]))


@case("tf.fill")
def fill(draw):
    return call(sizes(draw), pick(draw, 1, 0.5, True, "a", tensor(draw, 0, 1)))


@case("tf.eye")
def eye(draw):
    keywords = options(draw, num_columns=[3, 0, -1], batch_shape=[shape(draw)], dtype=[dtype(draw)])
    return call(nearly(draw, integer(draw, 0, 3), -1, 2.0), **keywords)


@case("tf.range")
def whole_range(draw):
    bounds = [integer(draw, -4, 9), integer(draw, -4, 9), pick(draw, 1, 2, -1, -3, 0)]
    return call(*bounds[: integer(draw, 1, 3)], **options(draw, dtype=[dtype(draw)]))


@case("tf.range")
def float_range(draw):
    start, delta = integer(draw, -9, 9) / 10, pick(draw, 0.1, 0.25, 0.3, -0.1, 0.01)
    limit = nearly(draw, round(start + delta * integer(draw, 0, 30), 2), 2, -2)
    return call(start, limit, delta, **options(draw, dtype=[tf.float64, tf.float32, tf.int32]))


@case("tf.range")
def tensor_range(draw):
    limit = T(any_dtype(draw, "int32", "float32"), *nearly(draw, [], [2], [1]))
    return call(pick(draw, 0, 0.5), limit, **options(draw, dtype=[tf.float32, tf.int64]))


@case("tf.linspace")
def linspace(draw):
    start = pick(draw, 0.0, 0, tensor(draw, 0, 2))
    stop = pick(draw, 1.0, 1, start, T("float32", 2))
    return call(start, stop, nearly(draw, 3, 1, 0, -1, 2.0), **options(draw, axis=[-1, 1, 2]))


@case("tf.meshgrid")
def meshgrid(draw):
    first = tensor(draw, 1, 1)
    # After a bool, TensorFlow would turn the other grids into bools too, which the rule refuses.
    other = "bool" if first.dtype == "bool" else "float64"
    others = [T(nearly(draw, first.dtype, other), *shape(draw, 0, 2)) for _ in range(2)]
    keywords = options(draw, indexing=["ij", "xy", "yx"])
    return call(first, *others[: pick(draw, 1, 2, 0)], **keywords)


@case("tf.one_hot")
def one_hot(draw):
    indices = positions(draw, *shape(draw))
    values = options(draw, on_value=[1.0, 5, True, "a"], off_value=[0.0, 0, False, "b"])
    keywords = options(
        draw,
        axis=[axis_of(draw, len(indices.shape) + 1)],
        dtype=[tf.float32, tf.int32, tf.float64, tf.int64, tf.bool],
    )
    return call(indices, nearly(draw, 3, 0, -1, 2.0, T("int32"), T("int64")), **values, **keywords)


@case("tf.sequence_mask")
def sequence_mask(draw):
    keywords = options(draw, maxlen=[4, 0, -1, [2], T("int64")], dtype=[tf.float32])
    return call(pick(draw, tensor(draw), [1, 3, 2]), **keywords)
