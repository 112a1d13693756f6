import numpy as np
import tensorflow as tf

from tests.ops.draws import axis_of, integer, options, tensor
from tests.ops.oracle import T, any_dtype, call, case, nearly, pick, shape


@case("tf.sort", "tf.argsort")
def sort(draw):
    x = tensor(draw, 1)
    directions = ["DESCENDING", "ASCENDING", "down"]
    return call(x, **options(draw, axis=[axis_of(draw, len(x.shape))], direction=directions))


@case("tf.math.top_k")
def top_k(draw):
    x = nearly(draw, tensor(draw, 1), T("float32"))
    return call(x, **options(draw, k=[integer(draw, -1, 4), T("int32")], index_type=[tf.int64]))


@case("tf.searchsorted")
def searchsorted(draw):
    batch, dtype = shape(draw, 0, 2), any_dtype(draw, "float32")
    values = T(nearly(draw, dtype, "int64"), *nearly(draw, [*batch, 2]))
    keywords = options(draw, side=["right", "middle"], out_type=[tf.int64])
    return call(T(dtype, *batch, 5), values, **keywords)


@case("tf.unique", "tf.unique_with_counts")
def unique(draw):
    x = T(any_dtype(draw, "int32"), *nearly(draw, [3]))
    return call(x, **options(draw, out_idx=[tf.int64, tf.float32]))


@case("tf.math.invert_permutation")
def invert_permutation(draw):
    ordered = T(
        nearly(draw, "int32", "int64", "int16", "float32"), 3, data=lambda sizes: np.arange(3)
    )
    return call(pick(draw, ordered, [2, 0, 1], [0, 0], [1, 2], [[0]]))
