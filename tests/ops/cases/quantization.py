import numpy as np
import tensorflow as tf

from tests.ops.oracle import T, call, case, nearly, pick, shape

FAKE = "tf.quantization.fake_quant_with_min_max"


def floats(draw, sizes):
    return T(nearly(draw, "float32", "float64"), *sizes)


def bounds(draw, sizes):
    low = T(nearly(draw, "float32", "float64"), *nearly(draw, sizes), data=np.zeros)
    high = T("float32", *sizes)
    return (low, high) if sizes else pick(draw, (low, high), (0.0, 1.0), (0, 6))


def fixed_range(draw, sizes):
    return floats(draw, sizes), *nearly(draw, (-1, 1), (1.0, 1.0)), nearly(draw, 8, 1, 17)


def learned_range(draw, sizes):
    return floats(draw, sizes), *bounds(draw, [])


def range_per_channel(draw, sizes):
    return floats(draw, sizes), *bounds(draw, sizes[-1:])


def with_and_without_gradient(name, arguments):
    @case(name)
    def forward(draw):
        return call(*arguments(draw, shape(draw, 1)))

    @case(f"{name}_gradient")
    def backward(draw):
        sizes = shape(draw, 1)
        return call(floats(draw, nearly(draw, sizes)), *arguments(draw, sizes))


with_and_without_gradient(f"{FAKE}_args", fixed_range)
with_and_without_gradient(f"{FAKE}_vars", learned_range)
with_and_without_gradient(f"{FAKE}_vars_per_channel", range_per_channel)


def ranged(draw, *dtypes):
    # A lone channel changes the rank of the results, which shows only where its size is known.
    sizes = [2, *shape(draw, 0, 2)]
    axis = pick(draw, None, 0, -1, 3)
    channels = [] if axis is None else [sizes[min(axis, 0)]]
    return (T(nearly(draw, *dtypes), *sizes), *bounds(draw, channels)), axis


@case("tf.quantization.quantize")
def quantize(draw):
    arguments, axis = ranged(draw, "float32", "float64")
    return call(*arguments, nearly(draw, tf.quint8, tf.qint8, tf.qint32, tf.uint8), axis=axis)


@case("tf.quantization.dequantize")
def dequantize(draw):
    arguments, axis = ranged(draw, "quint8", "qint8", "float32")
    return call(*arguments, axis=axis, dtype=nearly(draw, tf.float32, tf.float64))


@case("tf.quantization.quantize_and_dequantize_v2", "tf.quantization.quantize_and_dequantize")
def round_trip(draw):
    arguments, axis = ranged(draw, "float32", "float64", "int32")
    # The CPU kernel of some versions refuses every given range that goes with an `axis`.
    return call(*arguments, range_given=axis is None and pick(draw, True, False), axis=axis)


@case("tf.quantization.quantized_concat")
def quantized_concat(draw):
    sizes, dtype = shape(draw, 1), nearly(draw, "quint8", "qint32", "float32")
    parts = [T(dtype, *sizes), T(dtype, *nearly(draw, sizes))]
    return call(pick(draw, 0, 1, -1), parts, [0.0, 0.0], nearly(draw, [1.0, 1.0], [1.0]))
