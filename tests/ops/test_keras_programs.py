"""Keras's functions as the checker meets them in source, against what running them gives."""

import pytest
import tensorflow as tf

from tests.checking import check, load

_SETUP = """
import keras
from keras import ops
K = tf.keras.backend
w = keras.Variable(tf.ones([4, 4]))
steps = keras.Variable(tf.ones([4], tf.int32))
"""
_EXPRESSIONS = """
    ops.softmax(x, axis=(0, 1)); ops.normalize(x, axis=None); ops.abs(tf.complex(x, x)) + x
    ops.pad(x, np.array([[1, 1], [0, 2]])); ops.zeros((2, 3), None)
    ops.one_hot([1, 2], 5, dtype="bool"); ops.nn.relu(x); ops.linalg.norm(x); ops.numpy.sum(x, 0)
    ops.image.resize(x[..., None], (6, 8)); ops.zeros(ops.size(x)); ops.cast(i, ops.dtype(x))
    ops.zeros(ops.minimum(tf.shape(x)[0], 2)); ops.stack([x for _ in range(3)], 1)
    w * i[0]; w + 1; w @ x[0]; steps / 2; steps * 0.5; steps < x; 2.5 * steps; x @ w; w & steps
    ops.cond(x[0, 0] > 0, lambda: x, lambda: -x); ops.map(lambda row: row > 0, x)
    ops.switch(i[0, 0], [lambda a: a, lambda a: -a], x); ops.fori_loop(0, 3, lambda k, a: a * 2, x)
    ops.while_loop(lambda a: ops.sum(a) < 99, lambda a: a * 2, x)
    ops.while_loop(lambda k, a: k < 2, lambda k, a: [k + 1, a * 2], [0, x])[1]
    ops.scan(lambda carry, row: (carry + row, row * 2), x[0], x)[1]
    ops.associative_scan(lambda a, b: a + b, x); K.map_fn(lambda row: row[:2], x)
    K.switch(x[0] > 0, x, -x); K.switch(x[0, 0] > 0, lambda: x, -x); K.sum(i, 0)
    i[0] * w; tf.experimental.numpy.swapaxes(x, 0, 1)
"""


@pytest.mark.parametrize(
    "expression", [e.strip() for e in _EXPRESSIONS.replace("\n", ";").split(";") if e.strip()]
)
def test_the_type_is_that_of_the_result(tmp_path, expression):
    source = f"{_SETUP}@mf.model\ndef f(x: Float32[3, 4], i: Int32[3, 4]): return {expression}\n"
    inferred = check(tmp_path, source).models["f"].result
    real = load(tmp_path, source).f(tf.ones([3, 4]), tf.ones([3, 4], tf.int32))
    assert (inferred.dtype.name, inferred.shape) == (real.dtype.name, tuple(real.shape))


def test_mistakes_are_told_in_the_name_of_the_function_that_was_called(tmp_path):
    check(
        tmp_path,
        f"""{_SETUP}
@mf.model
def joined(x: Float32[B, 4], i: Int32[B, 5]):
    return ops.concatenate([x, i])  # error[tensor-shape] to Float32[B, 4] and Int32[B, 5]

@mf.model
def unpromoted(x: Float32[B, 4], i: Int32[B, 4]):
    return K.maximum(x, i)  # error[tensor-dtype] dtypes float32 and int32 differ
""",
    )


def test_functions_heed_the_global_settings(tmp_path):
    check(
        tmp_path,
        """
        import keras
        keras.config.set_floatx("float64")
        keras.config.set_image_data_format("channels_first")

        @mf.model
        def f(x: Float64[B, 3, 8, 8]):
            noise = keras.random.normal((8, 8))  # type Float64[8, 8]
            return keras.ops.max_pool(x + noise + keras.ops.eye(8), 2)  # type Float64[B, 3, 4, 4]
        """,
    )
