import tensorflow as tf

from tests.ops.draws import axis_of, integer, options, tensor
from tests.ops.oracle import Arguments, T, call, case, nearly, pick


def like(draw, x, sizes):
    return T(nearly(draw, x.dtype, "float64"), *nearly(draw, list(sizes)))


@case("tf.concat")
def concat(draw):
    x = tensor(draw, 1)
    axis, values = axis_of(draw, len(x.shape)), [x]
    for _ in range(pick(draw, 1, 2, 0)):
        sizes = [
            integer(draw, 0, 3) if axis in (i, i - len(x.shape)) else s
            for i, s in enumerate(x.shape)
        ]
        values.append(like(draw, x, sizes))
    return call(nearly(draw, values, x, []), axis)


@case("tf.concat")
def concat_data(draw):
    rows = [pick(draw, [[1, 2]], [[3], [4]], [[5, 6], [7, 8]], T("int64", 2, 2)) for _ in range(2)]
    return call(rows, axis_of(draw, 2))


@case("tf.stack")
def stack(draw):
    x = tensor(draw)
    values = [x, *(like(draw, x, x.shape) for _ in range(integer(draw, 0, 2)))]
    return call(values, axis_of(draw, len(x.shape) + 1))


@case("tf.stack")
def stack_data(draw):
    values = pick(
        draw,
        [1, 2],
        [1, 2.5],
        [[1, 2], [3, 4]],
        [T("float32"), 1],
        [[1], [2, 3]],
        [],
        T("int32", 2),
    )
    return call(values, **options(draw, axis=[0, -1, 1]))


@case("tf.parallel_stack")
def parallel_stack(draw):
    x = T("float32", 2, 3)
    values = [x, like(draw, x, x.shape)]
    # It refuses to run eagerly.
    return Arguments((values,), runner=lambda op, *args: tf.function(op, autograph=False)(*args))


@case("tf.unstack")
def unstack(draw):
    x = tensor(draw, 1)
    return call(x, axis=axis_of(draw, len(x.shape)), num=pick(draw, *x.shape))


@case("tf.unstack")
def unstack_data(draw):
    return call(pick(draw, [[1, 2, 3], [4, 5, 6]], [0.5], 1), axis=axis_of(draw, 2))


@case("tf.split")
def split(draw):
    x = tensor(draw, 1)
    axis = axis_of(draw, len(x.shape))
    size = x.shape[axis % len(x.shape)]
    first = integer(draw, 0, size + 1)
    listed = pick(draw, [first, size - first], [first, -1], [1, 1], [-1, -1], [size])
    return call(x, pick(draw, 1, 2, 3, listed, listed, 0), axis)
