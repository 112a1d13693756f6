import tensorflow as tf
from hypothesis import strategies as st

from tests.ops.draws import axis_of, integer, options, tensor
from tests.ops.oracle import T, any_dtype, call, case, nearly, pick, shape


def regrouped(draw, sizes):
    """Return a target for a reshape: the sizes in another order, perhaps merged or with a -1."""
    target = list(draw(st.permutations(sizes)))
    if len(target) > 1 and draw(st.booleans()):
        target[:2] = [target[0] * target[1]]
    target = nearly(draw, target)
    for _ in range(nearly(draw, integer(draw, 0, 1), 2) if target else 0):
        target[integer(draw, 0, len(target) - 1)] = nearly(draw, -1, -2)
    return target


@case("tf.reshape")
def reshape(draw):
    x = tensor(draw)
    return call(x, nearly(draw, regrouped(draw, x.shape), -1, [2.0]))


@case("tf.reshape")
def reshape_empty(draw):
    sizes = [0, *shape(draw, 0, 2)]
    return call(T("float32", *sizes), regrouped(draw, sizes))


def permutation(draw, rank):
    order = [pick(draw, axis, axis - rank) for axis in draw(st.permutations(range(rank)))]
    return nearly(draw, order, order[1:], [*order, rank], [0] * rank)


@case("tf.transpose")
def transpose(draw):
    x = tensor(draw, 2, 4)
    return call(x, **options(draw, perm=[permutation(draw, len(x.shape))], conjugate=[True]))


@case("tf.expand_dims")
def expand_dims(draw):
    x = tensor(draw)
    axis = axis_of(draw, len(x.shape) + 1)
    return call(x, nearly(draw, axis, [axis], [0, 1]))


@case("tf.squeeze")
def squeeze(draw):
    x = T("float32", *shape(draw, 1, 4, most=2))
    axes = [axis_of(draw, len(x.shape)) for _ in range(2)]
    return call(x, **options(draw, axis=[axes[0], axes, []]))


@case("tf.broadcast_to")
def broadcast_to(draw):
    target = shape(draw)
    sizes = [pick(draw, size, 1) for size in target[integer(draw, 0, 2) :]]
    return call(T(any_dtype(draw, "float32"), *nearly(draw, sizes)), nearly(draw, target))


@case("tf.bitcast")
def bitcast(draw):
    x = T(any_dtype(draw, "float32", "uint8"), *shape(draw))
    return call(x, tf.as_dtype(any_dtype(draw, "int32", "float64", "int16")))
