import tensorflow as tf

from tests.ops.oracle import T, any_dtype, call, case, nearly, pick, shape

POOLS = ["sum", "prod", "max", "min", "mean"]


def ids(draw, *sizes):
    return T(nearly(draw, "int32", "int64", "float32"), *nearly(draw, list(sizes)))


def rows(draw, *leading):
    return T(any_dtype(draw, "float32", "int32"), *leading, *shape(draw, 0, 2))


@case(*(f"tf.math.segment_{pool}" for pool in POOLS))
def sorted_segments(draw):
    known = pick(draw, [0, 0, 2], [1, 0, 0], [-1, 0, 0])
    return call(nearly(draw, rows(draw, 3), T("float32")), pick(draw, ids(draw, 3), known))


@case(*(f"tf.math.unsorted_segment_{pool}" for pool in [*POOLS, "sqrt_n"]))
def unsorted_segments(draw):
    leading = pick(draw, [3], [3, 2], [])
    segment_ids = pick(draw, ids(draw, *leading), ids(draw, *leading), [2, -1, 0], [0, 4, 1])
    return call(rows(draw, *leading), segment_ids, nearly(draw, 4, -1, 2.0))


@case("tf.strings.unsorted_segment_join")
def joined_segments(draw):
    return call(T(nearly(draw, "string", "int32"), 3, *shape(draw, 0, 1)), ids(draw, 3), 4)


@case("tf.sparse.segment_sum", "tf.sparse.segment_mean", "tf.sparse.segment_sqrt_n")
def gathered_segments(draw):
    indices = pick(draw, ids(draw, 3), [0, 3, 1], [0, 4, 1])
    segment_ids = pick(draw, ids(draw, 3), [0, 0, 2], [0, 1, 5], [1, 0, 0])
    return call(rows(draw, 4), indices, segment_ids, num_segments=pick(draw, None, 5))


@case("tf.math.bincount")
def bincount(draw):
    sizes = shape(draw, 1)
    weights = T(any_dtype(draw, "float32"), *nearly(draw, sizes))
    return call(
        nearly(draw, T(any_dtype(draw, "int32", "int64"), *sizes), [1, -1]),
        weights=pick(draw, None, weights),
        minlength=pick(draw, None, 5, 3),
        maxlength=pick(draw, None, 5, 4),
        dtype=nearly(draw, tf.int32, tf.float32, tf.uint8),
        axis=pick(draw, None, -1, 0, 1),
        binary_output=nearly(draw, False, True),
    )


@case("tf.math.confusion_matrix")
def confusion_matrix(draw):
    labels = T(any_dtype(draw, "int32", "int64"), *nearly(draw, [3], [3, 1], [3, 4], [4], []))
    predictions = nearly(draw, T("int64", 3), T("int64", 3, 1), T("float32", 3, 4), [0, 1, 7])
    return call(
        labels,
        predictions,
        num_classes=pick(draw, None, 5),
        weights=pick(draw, None, T("float32", nearly(draw, 3))),
        dtype=pick(draw, tf.int32, tf.float32),
    )


@case("tf.histogram_fixed_width", "tf.histogram_fixed_width_bins")
def histogram(draw):
    return call(
        T(any_dtype(draw, "float32", "float64"), *shape(draw)),
        nearly(draw, pick(draw, [0.0, 2.0], [0, 2]), [0, 1, 2], [0], 2),
        nbins=nearly(draw, 5, 0),
        dtype=nearly(draw, tf.int32, tf.int64, tf.float32),
    )
