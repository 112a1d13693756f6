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
    ops.cast(x, "int"); ops.convert_to_tensor([1], "int"); ops.cast(x, bool)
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


_LAYERS = """
import keras
from keras import layers
text = layers.TextVectorization(output_mode="multi_hot", vocabulary=["a", "b"])
scaler = layers.Normalization()
scaler.adapt(np.ones((9, 4)))
stack = layers.RNN([layers.LSTMCell(5), layers.GRUCell(6)], return_state=True)
steps = layers.Pipeline([layers.Rescaling(0.5), layers.Reshape((2, 2))])
gru = layers.GRU(4)
"""


@pytest.mark.parametrize(
    "expression",
    [
        "tf.cast(text(tf.strings.as_string(x[:, 0])), tf.float32)",
        "scaler(x[0])",
        "tf.zeros([scaler.count_params()])",
        "stack(x[None])[0]",
        "stack(x[None])[1][1]",
        "steps(x)",
    ],
)
def test_layers_that_the_checker_follows_itself(tmp_path, expression):
    source = f"{_LAYERS}@mf.model\ndef f(x: Float32[3, 4]): return {expression}\n"
    inferred = check(tmp_path, source).models["f"].result
    real = load(tmp_path, source).f.__wrapped__(tf.ones([3, 4]))
    assert (inferred.dtype.name, inferred.shape) == (real.dtype.name, tuple(real.shape))


@pytest.mark.parametrize(
    "line",
    [
        "scaler(np.ones((2, 5)))  # error[tensor-shape] built for data of another width",
        "layers.Dense(2)(stack(tf.ones([1, 3, 4]))[1])  # error[tensor-shape] it takes one tensor",
        "text([['a', 'b']])  # error[tensor-shape] one whole string for each sample",
    ],
)
def test_mistakes_with_layers(tmp_path, line):
    check(tmp_path, _LAYERS + line)
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError)):
        load(tmp_path, _LAYERS + line)


def test_a_gru_takes_states_that_it_does_not_need(tmp_path):
    line = "gru(tf.ones([1, 3, 4]), initial_state=[tf.ones([1, 4])] * 2)"
    check(tmp_path, f"{_LAYERS}{line}  # warning[tensor-suspicious] ignores all")
    assert load(tmp_path, f"{_LAYERS}y = {line}").y.shape == (1, 4)


@pytest.mark.parametrize(
    "line",
    [
        "layers.Dense(8 / 2)",
        "layers.Dense(4, activation='LeakyReLU')",
        "layers.Dropout(0.5)(tf.ones([2]), True)",
        "layers.BatchNormalization(axis=[1, 2])",
        "layers.SeparableConv2D(4, 3, kernel_initializer='he_normal')",
        "layers.GRU(4)(inputs=tf.ones([2, 3, 4]))",
        "keras.losses.Huber(reduction='auto')",
    ],
)
def test_code_for_keras_2_gets_no_error_for_its_age(tmp_path, line):
    assert not check(tmp_path, f"import keras\nfrom keras import layers\n{line}").diagnostics


def test_numpy_behavior(tmp_path):
    """It cannot be turned off again, so this is not run."""
    check(
        tmp_path,
        """
        tf.experimental.numpy.experimental_enable_numpy_behavior()

        @mf.model
        def f(x: Float32[3, 4], i: Int32[4]):
            turned = x.T  # type Float32[4, 3]
            mixed = x * i  # type Tensor[3, 4]
            product = x @ x[0]  # type Float32[3]
            summed = tf.add(x, i)  # note[tensor-unchecked]
            return x[[0, 1]]  # note[tensor-unchecked]
        """,
    )
