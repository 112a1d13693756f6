"""Sizes that a trace does not know: when that may be, and that results stay Python's."""

import textwrap

import numpy as np
import pytest
import tensorflow as tf

import mathflow as mf
from tests.runtime import saved

folder = saved.folder
HELPERS = """
import math, keras

class Positions(keras.layers.Layer):
    def call(self, x):
        return x * tf.range(1.0, 9.0)[: x.shape[0], None]

class Doubled(keras.layers.Layer):
    def call(self, x):
        return 2 * x

def first_rows(x):
    return x * tf.range(1.0, 9.0)[: x.shape[0], None]

@tf.custom_gradient
def marked(x):
    return first_rows(x), lambda upstream: upstream

@mf.extern
def trusted(x: Float32[B, D]) -> Float32[B, D]:
    return first_rows(x)

@mf.model
def counted(x: Float32[B, D]) -> Float32[B, D]:
    return x * len(str(x.shape[0]))

def scaled(x, factor):
    return x * factor

class Box:
    pass

def functional(layer):
    inputs = keras.Input([2])
    return keras.Model(inputs, layer(inputs))

def dense(**options):
    return keras.layers.Dense(2, kernel_initializer="ones", **options)

box, table = Box(), {"first": first_rows}
positions, doubled, plain_dense = Positions(), Doubled(), dense()
activated, as_lambda = dense(activation=first_rows), keras.layers.Lambda(first_rows)
recurrent = keras.layers.SimpleRNN(2, activation=first_rows)
stacked, joined = keras.Sequential([dense(), Positions()]), functional(Positions())
plain_stack = keras.Sequential([dense(), Doubled()])
plain_joined = functional(lambda x: dense()(x) + Doubled()(x))
traced = tf.function(first_rows)
"""


def written(folder, body, parameters="x: Float32[B, D]"):
    lines = textwrap.indent(textwrap.dedent(body if "return" in body else f"return {body}"), "    ")
    return folder.load(f"{HELPERS}\ndef f({parameters}):\n{lines}").f


def data(*shape):
    return tf.reshape(tf.range(np.prod(shape), dtype=tf.float32), shape) + 1


def assert_same(found, expected):
    for one, other in zip(*map(tf.nest.flatten, (found, expected)), strict=True):
        other = tf.convert_to_tensor(other).numpy()
        np.testing.assert_allclose(one.numpy(), other, rtol=1e-6, strict=True)


SEE_STATIC_SIZES = [
    *(f"{name}(x)" for name in ("positions", "activated", "as_lambda", "stacked", "joined")),
    *(f"{name}(x)" for name in ("marked", "trusted", "counted", "traced", "table['first']")),
    "recurrent(x[:, None])",
    "tf.constant(len(x), tf.float32)",
    "tf.map_fn(positions, x[None])",
    "tf.nest.map_structure(joined, x)",
    "isinstance(x.shape, tf.TensorShape)",
    "isinstance(len(x), int)",
    "type(x.shape[0] - x.shape[0]) is int",
    "x * tf.range(1.0, 9.0)[: x.get_shape()[0], None]",
    "x * tf.range(1.0, 9.0)[: getattr(x, 'shape')[0], None]",
    "x * tf.range(1.0, 9.0)[: tf.keras.backend.int_shape(x)[0], None]",
    "len(f'{x.shape}'), len('%s' % (x.shape[0],)), len('{}'.format(len(x)))",
    "x.shape.is_fully_defined()",
    "x.shape.is_compatible_with([3, 2])",
    "len(tf.squeeze(x).shape)",
    "keras.ops.shape(x)[0] / 2",
    "box.n = len(x)\nreturn isinstance(box.n, int)",
    "{len(x): 1.0}.get(3, 0.0)",
    "tf.reshape(x, [len(x), -1]).shape[1] / 4",
    "keras.losses.mean_squared_error(x[:, 0], x @ tf.transpose(x))",
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("body", SEE_STATIC_SIZES)
def test_a_result_does_not_depend_on_earlier_calls(folder, body):
    function = written(folder, body, "x: Float32[B, 2]")
    model = mf.model(function)
    for rows in (2, 3, 1):
        assert_same(model(data(rows, 2)), function(data(rows, 2)))


def test_a_method_of_an_argument_may_be_overridden(folder):
    net = folder.load(f"""{HELPERS}
class Base:
    def apply(self, x):
        return x

class Positional(Base):
    def apply(self, x):
        return first_rows(x)

def f(x: Float32[B, 2], step: Base):
    return step.apply(x)
""")
    model, step = mf.model(net.f), net.Positional()
    for rows in (2, 3, 1):
        assert_same(model(data(rows, 2), step), net.f(data(rows, 2), step))


@pytest.mark.parametrize(
    ("body", "pinned"),
    [
        ("plain_dense(x) + doubled(x) + plain_stack(x) + plain_joined(x)", ""),
        ("b, d = x.shape\nreturn tf.reshape(x, [b * d]) / (b - 1)", ""),
        ("count = len(x) * x.shape[1]\nreturn x / count", ""),
        ("x / (len(x) ** 3 * 2**20)", ""),
        ("tf.zeros(x.shape[:-1] + [3]), x[: len(x) // 2], scaled(x, len(x))", ""),
        ("x / math.sqrt(x.shape[1])", "D"),
        ("x if len(x) > 2 else -x", "B"),
        ("x[: len(x) * 1000]", "B"),
        ("tf.add_n([x] * x.shape[1])", "D"),
    ],
)
def test_only_the_sizes_that_python_needs_are_pinned(folder, body, pinned):
    graph = mf.model(written(folder, body)).graph
    assert "".join(symbol.name for symbol in graph.pinned) == pinned
    assert not graph.needs_autograph


ARITHMETIC = [
    "shape, y = x.shape, x * 2\ny.set_shape(shape)\nreturn tf.ensure_shape(y, [len(x), None])",
    "tf.map_fn(tf.abs, x, fn_output_signature=tf.TensorSpec(x.shape[1:], tf.float32))",
    "tf.TensorArray(x.dtype, 1, element_shape=(x.shape[0], x.shape[1])).write(0, x).stack()",
    "tf.TensorShape([x.shape[0], None]).is_compatible_with(x.shape.as_list())",
    "tf.ones([x.shape[0] or tf.shape(x)[0], 2]), tf.reshape(x, [x.shape[0] or -1, x.shape[1]])",
    "x / (len(x) - 1 or 0.25), x * (len(x) - 1 and 8 // (len(x) - 1)), 0 or len(x) % 2 or 7",
    "0.5 * x.shape[0] * math.log(2 * math.pi) + x",
    "x / math.sqrt(x.shape[-1]), x * x.shape[0] ** -0.5, x / np.sqrt(len(x))",
    "x[: min(4, len(x))], x * max(len(x), 2.5), x * min(x.shape), abs(3 - len(x))",
    "x[: int(len(x) * 0.8)], x / float(len(x)), x[: math.ceil(len(x) / 2)], round(len(x) / 2)",
    "len(x) / 2, len(x) ** 2, 2 ** x.shape[1], -len(x) // 2, len(x) % 2.5, int(math.log2(len(x)))",
    "x * (len(x) > 2), len(x) > 2.5, len(x) == x.shape[1], len(x) in (1, 5), len(x) not in [1]",
    "x if x.shape == (5, 3) else -x, x.shape[:1] != x.shape[1:], x.shape.as_list() == [5, 3]",
    "x if 1 < len(x) < 9 and tf.TensorShape([5, 3]) == x.shape else -x",
    "x / math.prod(x.shape), x / np.prod(x.shape), x.shape.num_elements(), sum(x.shape)",
    "scale = len(x) ** -0.5\nscale *= 3\nreturn scaled(x, scale), tf.maximum(x, 4 * scale)",
    "count = 1\nfor size in x.shape:\n    count *= size\nx /= count\nreturn x",
    "tf.cast(x, tf.float64) * (0.1 * len(x)), tf.cast(x, tf.int64) * (len(x) * 2**32)",
    "tf.reshape(x[:1, :1], [len(x) // len(x), -1]).shape[1] ** 0.5 * x",
    "table.get('second', abs)(x) * 0.5 ** len(x)",
    "x * [len(x) / 2], tf.fill([2], 1 / len(x)), tf.clip_by_value(x, 0, 1.5 * len(x))",
    "tf.random.stateless_normal([2], [1, 2], stddev=len(x) ** -0.5)",
    "x * sum(n * 0.5 for n in x.shape), divmod(len(x), 2), x * (0.1 if len(x) > 2 else 1 / len(x))",
    "x if len(x) % 2 else -x, x if not len(x) - 1 else -x, x * bool(len(x) - 1)",
    "x * (1 if len(x) % 2 and x.shape[1] - 1 else 2), x[: 1 if len(x) > 5 else 2]",
    "tf.constant(len(x)), tf.constant(x.shape[0], tf.float32), tf.constant([len(x), 2])",
    "with tf.name_scope('a'):\n    if len(x) > 2:\n        return x\nreturn -x",
    "box.scale = len(x) ** 0.5\nreturn x * box.scale",
    "assert x.shape == (len(x), x.shape[1]) and len(x) > 0.5\nreturn tf.ensure_shape(x, x.shape)",
    "isinstance(x.shape, tf.TensorShape), x.shape.rank, x.shape[1:].rank",
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("body", ARITHMETIC)
def test_arithmetic_on_a_size_that_must_be_dynamic_is_pythons(folder, body):
    function = written(folder, body)
    served = mf.model(function).get_concrete_function()
    for x in (data(5, 3), data(1, 1), data(8, 2)):
        assert_same(served(x), function(x))


@pytest.mark.parametrize("annotation", [": mf.Tensor[B, D]", ": mf.Float[B, D]"])
def test_a_size_takes_a_dtype_that_only_the_trace_knows(folder, annotation):
    function = written(folder, "len(x) ** -0.5 * x / x.shape[1]", f"x{annotation}")
    x, spec = tf.cast(data(3, 2), tf.float64), tf.TensorSpec([None, None], tf.float64)
    served = tf.function(lambda x: mf.model(function)(x), input_signature=[spec])
    np.testing.assert_allclose(served(x), function(x), rtol=1e-14)


@pytest.mark.parametrize(
    "check",
    [
        "if len(x) > 4:\n    raise ValueError(f'too long: {x.shape}')",
        "if x.shape[0] is not None and x.shape[0] > 4:\n    raise ValueError('too long')",
        "if len(x) // 5:\n    raise ValueError('too long')",
        "if len(x) < 5:\n    x = x * 2\nelse:\n    raise ValueError('too long')",
    ],
)
def test_a_raise_that_a_dynamic_size_decides_happens_at_the_run(folder, check):
    function = written(folder, f"{check}\nreturn x + 1")
    served = mf.model(function).get_concrete_function()
    for x in (data(1, 2), data(4, 2)):
        assert_same(served(x), function(x))
    with pytest.raises(tf.errors.InvalidArgumentError, match="too long"):
        served(data(5, 2))
    with pytest.raises(ValueError, match="too long"):
        mf.model(function)(data(5, 2))


def test_a_product_of_dynamic_sizes_never_wraps(folder):
    x = tf.ones([70_000, 1])
    function = written(folder, "n = len(x)\npairs = n * (n - 1) // 2\nreturn 1 / pairs, n * n % 7")
    assert_same(mf.model(function).get_concrete_function()(x), function(x))
    served = mf.model(written(folder, "x[: len(x) * len(x)]")).get_concrete_function()
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"below 2\*\*31"):
        served(x)


@pytest.mark.parametrize("flag", [False, True])
def test_a_return_in_with_on_a_test_that_may_be_a_tensor(folder, flag):
    body = "with tf.name_scope('a'):\n    if flag or x[0, 0] > 0:\n        return x\nreturn x * 2"
    function = written(folder, body, "x: Float32[B, D], flag: bool")
    model = mf.model(function)
    for x in (data(2, 2), -data(3, 2)):
        assert_same(model(x, flag), function(x, flag))


def test_a_loss_serves_the_short_last_batch_of_fit(folder):
    loss = written(folder, "tf.reduce_sum(y - p) / (0.5 * len(y))", "y: Float32[B, 1], p")
    network = tf.keras.Sequential([tf.keras.layers.Dense(1, kernel_initializer="zeros")])
    network.compile(tf.keras.optimizers.SGD(0.0), mf.model(loss))
    history = network.fit(np.ones([10, 2]), np.ones([10, 1]), batch_size=4, verbose=0)
    assert history.history["loss"] == [2]


@pytest.mark.parametrize("annotation", ["B", "3"])
@pytest.mark.parametrize(
    "body",
    [
        "x.shape.as_list() + [1]",
        "[1] + list(x.shape)",
        "[x.shape[0]] + [1]",
        "[len(x), 2] * 2",
        "list(range(2)) + [5, 6]",
    ],
)
def test_lists_of_sizes_are_joined(folder, body, annotation):
    function = written(folder, body, f"x: Float32[{annotation}]")
    assert np.array(mf.model(function)(data(3))).tolist() == function(data(3))


def test_sizes_that_cancel_are_a_plain_number():
    rows = mf.Dim("rows")

    @mf.model
    def capped(x: mf.Float64[rows]):
        return tf.minimum(x, 1 + abs(2 * x.shape[-1] - 2 * len(x)))

    result = capped.get_concrete_function()(tf.constant([0.5, 3.0], tf.float64))
    assert result.numpy().tolist() == [0.5, 1.0]
