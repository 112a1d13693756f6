"""Stubs against the real thing: source, live objects and `tf.function` must tell one story."""

import textwrap

import keras
import numpy as np
import pytest
import tensorflow as tf

import mathflow as mf
from mathflow.check.semantics import containers
from mathflow.check.stubs.keras.layers import BASES
from mathflow.ops import layers
from tests.checking import check, load

_IMPORTS = """\
import collections, copy, dataclasses, functools, itertools
import keras
from keras import layers as L, ops
"""
_BATCH = 3
_CELL = """
    class Cell(L.Layer):
        state_size = 5

        def call(self, x, states):
            h = states[0] + x
            return h, [h]
"""
# Each is some set-up, then a line of `===`, then the body of a model of `x` and `i`.
_CASES = {
    "a set drops repeats": """
        assert len({t.shape[0] for t in (x, x * 2)}) == 1
        seen = set()
        seen.add(1)
        seen.update([1, 2])
        return tf.zeros([len({x.shape[1], 4}), len(seen)])
    """,
    "a captured tensor has its numbers": """
        FOUR = tf.constant(4.0)
        ===
        return x / math.sqrt(FOUR) + np.sum(FOUR) + FOUR.numpy() + np.array(FOUR)
    """,
    "a variable of open size grows": """
        HISTORY = tf.Variable([0.0], shape=[None])
        ===
        HISTORY.assign(tf.concat([HISTORY, [1.0]], 0))
        return x * tf.reduce_max(HISTORY)
    """,
    "an activation given as a function": """
        GATED = L.Dense(6, activation=keras.activations.glu, kernel_initializer="ones")
        ===
        return GATED(x)
    """,
    "an array changes under each of its names": """
        sizes = np.array([2, 3])
        alias = sizes
        alias[0] = 5
        return tf.zeros(sizes) + tf.zeros([5, 3])
    """,
    "sets combine and compare": """
        KEPT = frozenset([0])
        ===
        assert {"b": 1, "a": 2}.keys() == {"a", "b"}
        return tf.reduce_sum(x, sorted(set(range(2)) - KEPT))
    """,
    "a deque keeps its last items": """
        queue = collections.deque(maxlen=2)
        for k in range(4):
            queue.append(x[:, : k + 1])
        queue.appendleft(x[:, :1])
        return tf.concat(list(queue), 1), queue.popleft(), queue[0]
    """,
    "iterators are used up": """
        parts = iter([x[None], x, x[0], x[0, 0], i])
        list(zip(range(1), parts))
        next(parts, None)
        list(itertools.islice(parts, 1))
        return next(parts), tf.zeros([len(list(zip(*[]))), next(iter([]), 2)])
    """,
    "folding a list of any length": """
        parts = [x * k for k in range(x.shape[0])]
        rows, firsts = zip(*[(part[0], part[0, 0]) for part in parts])
        joined = functools.reduce(lambda a, b: tf.concat([a, b], 1), parts)
        return joined, sum(parts), tf.stack(rows), tf.stack(firsts)
    """,
    "sorting": """
        sizes = [3, 1, 1]
        sizes.sort()
        return tf.zeros(sizes), max([x[:, :1], x], key=lambda t: t.shape[1]) * max([], default=2)
    """,
    "copies of a config": """
        @dataclass
        class Config:
            width: int = 4
            hidden: int = dataclasses.field(init=False)

            def __post_init__(self):
                self.hidden = self.width * 2

        base = Config()
        narrow, wide = dataclasses.replace(base, width=1), copy.deepcopy(base)
        wide.width = 7
        ===
        return tf.zeros([base.width, narrow.hidden, wide.width])
    """,
    "a named tuple from outside": """
        pair = collections.namedtuple("Pair", "a b")(tf.ones([2]), tf.ones([3]))
        ===
        return tf.nest.map_structure(lambda t: t * 2, pair).b
    """,
    "isinstance": """
        stack = [L.Dense(3), L.Dropout(0.1), L.Dense(2)]
        ===
        if isinstance(x, tf.RaggedTensor):
            x = x.to_tensor()
        for layer in stack:
            x = layer(x)
            if isinstance(layer, L.Dense):
                x += layer.bias
        return x
    """,
    "NumPy's dtypes": """
        made = [
            np.identity(4, np.float32),
            np.floor(np.arange(3)),
            np.sum(np.ones(3, np.uint8)),
            np.arange(np.sqrt(9.0)),
            np.random.default_rng(0).standard_normal((4, 2), np.float32),
        ]
        return tuple(map(tf.constant, made))
    """,
    "NumPy's shapes": """
        sizes = np.array([2, 3])
        sizes[0] = 5
        made = [np.zeros(np.sum([1, 2])), np.triu(np.ones(3)), np.arange(5, 0, -2)]
        made += np.linalg.svd(np.ones((2, 3)), full_matrices=False)
        return tf.zeros(sizes), tf.zeros([np.ndim(x), np.shape(x)[1]]), *map(tf.constant, made)
    """,
    "keras.ops": """
        return (
            ops.convert_to_tensor(i, "float32"),
            ops.zeros((2,), dtype=None),
            ops.expand_dims(x, axis=[0, -1]),
            ops.moments(x, [1], keepdims=True)[0],
            ops.sparse_categorical_crossentropy(i, x, from_logits=True),
            ops.linspace(0, 1, 5),
            ops.conv(x[..., None], tf.ones([2, 1, 3]), 2, "same"),
            ops.average_pool(x[..., None], 3),
            ops.count_nonzero(x, 1),
            keras.initializers.Ones()((2, ops.ndim(x)), dtype=None),
        )
    """,
    "tf.keras.backend": """
        K = tf.keras.backend
        ===
        square = K.dot(x, K.transpose(x))
        return K.expand_dims(square), K.concatenate([x, x]), K.argmax(x), K.shape(x)
    """,
    "Lambda": """
        cut = L.Lambda(lambda t, n: t[:, :n], arguments={"n": 2})
        ===
        return cut(tf.cast(x, tf.float64))
    """,
    "Sequential converts its input": """
        declared = keras.Sequential()
        declared.add(keras.Input((7, 1)))
        declared.add(L.Conv1D(2, 1))
        deferred = keras.Sequential([L.Flatten()])
        ===
        return declared(x), deferred(tf.cast(x, tf.int32))
    """,
    "subclasses of models": """
        class Tower(keras.Sequential):
            def __init__(self, width):
                super().__init__([L.Dense(width)])
                self.add(L.Dense(2))

        class Skip(keras.Sequential):
            def call(self, x):
                return tf.concat([x, super().call(x)], 1)

        class Wired(keras.Model):
            def __init__(self):
                start = keras.Input((4,))
                super().__init__(start, L.Dense(5)(start))

        tower, skip, wired = Tower(3), Skip([L.Dense(3)]), Wired()
        ===
        return tower(x), skip(x), wired(x)
    """,
    "subclasses of layers with rules": """
        class Causal(L.Conv1D):
            def call(self, x):
                return super().call(tf.pad(x, [[0, 0], [self.kernel_size[0] - 1, 0], [0, 0]]))

        class Tied(L.Dense):
            def call(self, x):
                return x @ self.kernel @ tf.transpose(self.kernel)

        causal, tied = Causal(3, 2), Tied(2)
        ===
        return causal(x[..., None]), tied(x)
    """,
    "what a layer casts": """
        class Exact(L.Layer):
            def __init__(self):
                super().__init__(autocast=False)

            def call(self, x):
                return x

        class Mix(L.Layer):
            def build(self, x_shape, y_shape):
                self.w = self.add_weight(shape=(y_shape[-1], 4))

            def call(self, x, y):
                return x + y @ self.w

        exact, mix = Exact(), Mix()
        ===
        wide = tf.cast(x, tf.float64)
        return exact(wide), mix(x=wide, y=wide[:, :2])
    """,
    "a mask that Keras hands on": """
        class Pool(L.Layer):
            def compute_mask(self, x, mask):
                return None

            def call(self, x, mask=None):
                return tf.reduce_sum(x * tf.cast(mask, x.dtype)[..., None], 1)

        embed, pool = L.Embedding(5, 2, mask_zero=True), Pool()
        ===
        return pool(embed(i[:, None]))
    """,
    "the user's cell": _CELL.replace("\n", "\n    ")
    + """
        keras.saving.register_keras_serializable()(Cell)
        steps, both = L.RNN(Cell(), return_sequences=True), L.Bidirectional(L.RNN(Cell()))
        own = L.RNN(L.LSTMCell(2), return_state=True)
        ===
        return steps(x[..., None]), both(x[..., None]), own(x[..., None])[2]
    """,
    "a cell that makes its own state": """
        class Memory(L.Layer):
            state_size = output_size = 5

            def get_initial_state(self, batch_size=None):
                return [tf.zeros([batch_size, 5, 2])]

            def call(self, x, states):
                h = states[0] + x[:, :, None]
                return tf.reduce_sum(h, -1), [h]

        rnn = L.RNN(Memory())
        ===
        return rnn(x[..., None])
    """,
    "updates that broadcast or cast": """
        plain, counts = tf.Variable(tf.zeros([2, 4])), keras.Variable(tf.zeros([4]))
        state = tf.train.Checkpoint(step=tf.Variable(0))
        ===
        counts.assign_add(tf.reduce_sum(i))
        return plain[0].assign(1.0) + counts, state.step.assign_add(1) + 0
    """,
    "wrapped functions": """
        @tf.custom_gradient
        def first(x):
            return x[:, :2], lambda dy: tf.pad(dy, [[0, 0], [0, 2]])

        class Net(tf.Module):
            @tf.custom_gradient
            def total(self, x):
                return tf.reduce_sum(x, 1), lambda dy: dy

            @tf.Module.with_name_scope
            def __call__(self, x):
                return self.total(x)

        @functools.lru_cache
        def table(width):
            return np.ones((4, width), "float32")

        net, again = Net(), tf.recompute_grad(lambda x: x[:, :3])
        ===
        return first(x), net(x), again(x), x @ table(3)
    """,
    "lookups": """
        pairs = tf.lookup.KeyValueTensorInitializer([0, 1], [1.0, 2.0])
        table, ids = tf.lookup.StaticHashTable(pairs, -1.0), L.IntegerLookup(vocabulary=[1, 2])
        words = L.TextVectorization(vocabulary=["0"], output_sequence_length=3)
        ===
        return table.lookup(i), table[i], ids(i), words(tf.strings.as_string(i))
    """,
    "functions that run in Python": """
        doubled = tf.numpy_function(lambda v: v * 2, [x], tf.float32)
        doubled.set_shape(x.shape)
        same, total = tf.py_function(lambda v: (v, sum(v)), [i], [tf.int32, tf.int32])
        return doubled, tf.reshape(same, [-1]), tf.ensure_shape(total, [])
    """,
    "a strategy": """
        strategy = tf.distribute.OneDeviceStrategy("/cpu:0")
        ===
        each = strategy.run(lambda rows: tf.reduce_sum(rows, 1), args=(x,))
        total = strategy.reduce("SUM", each, axis=None)
        mean = strategy.reduce(tf.distribute.ReduceOp.MEAN, each, axis=0)
        return total, mean, strategy.experimental_local_results(each)[0]
    """,
    "ragged tensors": """
        large = tf.ragged.boolean_mask(x, x > 2)
        spec = tf.RaggedTensorSpec([None], tf.int32)
        made = [
            tf.ragged.range(i),
            tf.ragged.constant([[1.0, 2.0], [3.0]]),
            tf.ragged.stack([x[0], x[1, :2]]),
            tf.ragged.map_flat_values(tf.one_hot, tf.ragged.range(i), 3),
            tf.map_fn(lambda n: tf.range(n), i, fn_output_signature=spec),
            large.with_flat_values(large.flat_values > 4)[1:, :2],
        ]
        return large[1], large.bounding_shape(), *[each.to_tensor() for each in made]
    """,
    "datasets": """
        rows, labels = map(tf.data.Dataset.from_tensor_slices, (x, [1, 0, 1]))
        kept = tf.data.Dataset.zip((rows, labels)).filter(lambda row, label: label > 0)
        at, (row, label) = next(iter(kept.enumerate()))
        total = kept.reduce(tf.zeros([4]), lambda total, pair: total + pair[0])
        return at, row, label, total, rows.batch(2).unbatch().take(1).get_single_element()
    """,
    "a training step": """
        class Net(keras.Model):
            def call(self, x):
                return x * 2

        net = Net()
        net.compile("sgd", "sparse_categorical_crossentropy")
        ===
        rows, labels, weights = keras.utils.unpack_x_y_sample_weight((x, i))
        rows = tf.TensorArray(tf.float32, len(x), False, False).scatter(i, rows).stack()
        return rows, net.compute_loss(y=labels, y_pred=net(x))
    """,
}


def _program(case):
    setup, _, body = textwrap.dedent(case).rpartition("===\n")
    head = "@mf.model\ndef f(x: Float32[B, 4], i: Int32[B]):\n"
    return f"{_IMPORTS}{setup}\n{head}{textwrap.indent(body, '    ')}"


def _run(folder, text):
    keras.utils.set_random_seed(0)
    function = load(folder, text).f
    x = tf.reshape(tf.range(4.0 * _BATCH), [_BATCH, 4])
    return function, tf.nest.flatten(function(x, tf.constant([0, 2, 1])))


@pytest.mark.parametrize("name", _CASES)
def test_types_and_values_are_tensorflows(tmp_path, name):
    text = _program(_CASES[name])
    _, expected = _run(tmp_path, text.replace("@mf.model", "@tf.function"))
    result = check(tmp_path, text).models["f"].result
    for proved, real in zip(containers.leaves(result), expected, strict=True):
        assert proved.dtype.generic or proved.dtype.name == real.dtype.name
        for size, number in zip(map(str, proved.shape), real.shape, strict=True):
            assert "None" in size or eval(size, {"B": _BATCH}) == number

    model, found = _run(tmp_path, text)
    assert containers.format_type(result) in model.signature
    for ours, real in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, real, rtol=1e-5)


def test_an_unrolled_cell_keeps_its_steps_static(tmp_path):
    model = "@mf.model\ndef f(x: Float32[B, T, 1]): return rnn(x)\n"
    setup = f"{_IMPORTS}{textwrap.dedent(_CELL)}rnn = L.RNN(Cell(), unroll=True)\n"
    program = load(tmp_path, setup + model)
    for steps in range(2, 7):
        np.testing.assert_array_equal(program.f(tf.ones([1, steps, 1])), [[steps] * 5])


def test_the_layers_that_others_inherit_from_are_listed():
    names = [name.rpartition(".")[2] for name in layers.all_rules() if ".layers." in name]
    classes = {getattr(tf.keras.layers, name) for name in names}
    assert {b.__name__ for cls in classes for b in cls.__mro__[1:] if b in classes} == BASES


def test_a_mixed_policy_is_read_from_the_live_layer(tmp_path):
    text = _program("""
        class Project(L.Layer):
            def build(self, shape):
                self.w = self.add_weight(shape=(shape[-1], 2))

            def call(self, x):
                return tf.cast(x @ self.w, self.dtype)

        project = Project(dtype="mixed_float16")
        project(tf.ones([1, 4]))
        ===
        return project(x) + x[:, :2]
    """)
    model, (result,) = _run(tmp_path, text)
    assert model.signature.endswith("-> Float32[B, 2]")
    assert result.dtype == tf.float32


_CHANGES = {
    "a cell": ("layer = L.RNN(Cell())", "layer.cell.state_size = 2"),
    "a wrapper": ("layer = L.RNN(Cell())", "layer.return_sequences = True"),
    "a Lambda": (
        "layer = L.Lambda(lambda t, n: tf.tile(t[:, 0], [1, n]), arguments={'n': 5})",
        "layer.arguments['n'] = 2",
    ),
    "a subclass of Sequential": (
        "class Tower(keras.Sequential): pass\nlayer = Tower([L.Flatten(), L.Dense(5)])",
        "layer.add(L.Dense(2))",
    ),
    "a subclass of Dense": (
        "class Own(L.Dense): pass\ndense = Own(5)\nlayer = lambda t: dense(t[..., 0])",
        "dense = Own(2)",
    ),
    "a custom gradient": (
        "n = 5\nlayer = tf.custom_gradient(lambda t: (tf.tile(t[:, 0], [1, n]), lambda dy: dy))",
        "n = 2",
    ),
    "a set": (
        "axes = {1}\nlayer = lambda t: tf.reduce_sum(t, sorted(axes)) + tf.ones([5])",
        "axes.add(0)",
    ),
}


@pytest.mark.parametrize("name", _CHANGES)
def test_a_new_trace_sees_changes_to_live_objects(tmp_path, name):
    setup, change = _CHANGES[name]
    head = "@mf.model\ndef f(x: Float32[B, 4, 1]) -> Float32[B, 5]:"
    program = load(tmp_path, f"{_IMPORTS}{textwrap.dedent(_CELL)}{setup}\n{head} return layer(x)\n")

    def retraced():
        return tf.function(lambda: program.f(tf.ones([3, 4, 1])), autograph=False)()

    assert retraced().shape == (3, 5)
    exec(change, vars(program))
    with pytest.raises(mf.ShapeError, match="tensor-shape"):
        retraced()
