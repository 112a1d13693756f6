from tests.ops.draws import integer, options
from tests.ops.oracle import T, any_dtype, call, case, nearly, pick, shape


@case("tf.nn.space_to_depth", "tf.nn.depth_to_space")
def depth_blocks(draw):
    block = pick(draw, 2, 3)
    sizes = [2, block * integer(draw, 1, 2), block * integer(draw, 1, 2), block * block]
    return call(T(any_dtype(draw, "float32"), *nearly(draw, sizes)), nearly(draw, block, 1, 4))


def pairs(draw, count):
    return [[pick(draw, 0, 1, 2), nearly(draw, 0, 1, -1)] for _ in range(nearly(draw, count))]


@case("tf.space_to_batch", "tf.space_to_batch_nd", "tf.batch_to_space")
def batch_blocks(draw):
    blocks = nearly(draw, shape(draw, 1, 2, most=2), [0], 2)
    x = T(any_dtype(draw, "float32"), *nearly(draw, [4, 2, 4, *shape(draw, 0, 1)]))
    return call(x, blocks, pairs(draw, 2 if blocks == 2 else len(blocks)))


@case("tf.required_space_to_batch_paddings")
def required_paddings(draw):
    blocks = shape(draw, 1, 2)
    sizes = [integer(draw, 1, 7) for _ in range(nearly(draw, len(blocks)))]
    return call(sizes, blocks, **options(draw, base_paddings=[[[1, 2]] * len(blocks), [[1, 0]]]))
