import tensorflow as tf

from tests.ops.draws import options, tensor
from tests.ops.oracle import call, case, nearly, pick, shape


@case("tf.shape", "tf.size")
def measure(draw):
    x = pick(draw, tensor(draw), tensor(draw, 1, form="sparse"), [[1, 2, 3]], 1.5)
    return call(x, **options(draw, out_type=[tf.int64, tf.int32]))


@case("tf.rank")
def rank(draw):
    return call(pick(draw, tensor(draw), tensor(draw, 1, form="sparse"), [[1, 2, 3]]))


@case("tf.shape_n")
def shapes(draw):
    return call([tensor(draw), tensor(draw)], **options(draw, out_type=[tf.int64]))


@case("tf.broadcast_dynamic_shape")
def broadcast_shapes(draw):
    sizes = shape(draw, 1)
    return call(sizes, nearly(draw, [pick(draw, size, 1) for size in sizes]) or [1])
