"""What the checker knows of Python's library, NumPy and Keras, and of the user's objects."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from mathflow.shapes import dtypes
from tests.checking import check, load

_OPERANDS = {
    "m": ((3, 4), "float32"),
    "t": ((2, 3, 4), "float32"),
    "v": ((4,), "float32"),
    "i": ((3, 2), "int32"),
}
_SHARED = """
    xp.abs(i); xp.sqrt(i); xp.isnan(m); xp.tril(m); xp.roll(m, 1, 0); xp.floor(m)
    xp.add(m, i[:, :1]); xp.maximum(i, 0.5); xp.multiply(m, 2); xp.divide(i, 2); xp.less(m, v)
    xp.clip(m, v, 1.0); xp.where(m > 0, v, 0); xp.where(m > 0, 1.0, 0.0)
    xp.sum(t, (0, 2)); xp.sum(m > 0); xp.mean(i, axis=1, keepdims=True); xp.argmax(t, 1)
    xp.argmax(t); xp.any(m > 0, 0); xp.max(i, -1); xp.prod(i, 0); xp.cumsum(m); xp.cumsum(i, 1)
    xp.sort(m); xp.argsort(m, 0); xp.diff(t, axis=1); xp.linalg.norm(m, axis=1)
    xp.matmul(t, v); xp.matmul(v[:3], t); xp.matmul(t, xp.transpose(m)); xp.dot(m, v)
    xp.dot(t, xp.transpose(t, (0, -1, 1))); xp.tensordot(t, m); xp.outer(v, i); xp.kron(m, m)
    xp.einsum('abc,bc->a', t, m); xp.diag(v, 1); xp.diag(m); xp.trace(t)
    xp.reshape(t, (-1, 4)); xp.swapaxes(t, 0, -1); xp.moveaxis(t, 0, -1); xp.ravel(t)
    xp.expand_dims(m, 1); xp.squeeze(m[None], 0); xp.broadcast_to(v, (5, 4)); xp.repeat(m, 2, 1)
    xp.repeat(m, 2); xp.tile(v, (2, 3)); xp.tile(t, 2); xp.pad(m, ((0, 1), (2, 0)))
    xp.concatenate([m, m]); xp.concatenate([m, i], axis=1); xp.append(m, v); xp.stack([m, m], -1)
    xp.vstack([m, v[None]]); xp.hstack([v, v]); xp.hstack([m, m]); xp.split(m, 2, 1)[0]
    xp.split(t, [1, 3], -1)[1]; xp.meshgrid(v, v[:2])[0]; xp.take(t, i, 1); xp.take(t, i)
    xp.take_along_axis(m, i, 1)
"""
_NUMPY = """
    m[i]; t[:, i]; t[i[:, 0], 0]; t[[0, 1], :, 1:]; m.reshape(2, 6); t.transpose(2, 0, 1)
    t.sum(-1, dtype=np.float64); np.pad(m, 1); np.pad(v, (1, 2)); np.column_stack([v, v])
    np.append(1.0, v); np.vstack([m, v]); np.hanning(5); np.fft.rfftfreq(9); np.indices((2, 3))
    np.linalg.qr(m.T)[0]; np.linalg.inv(np.eye(2)); np.linalg.solve(np.eye(4), v); np.cov(m)
    np.interp(m, v, v); np.full_like(i, 2); np.polynomial.legendre.leggauss(3)[0]
    np.random.permutation(5); np.random.choice(v, (2, 3)); np.random.dirichlet([1, 1], size=3)
    np.random.multivariate_normal(v, np.eye(4), 2); np.random.normal(m, v)
"""
_KERAS = """
    xp.softmax(t, 1); xp.gelu(m); xp.one_hot(i, 5); xp.cast(m, 'int32'); xp.zeros((2, 3))
    xp.arange(4); xp.eye(3); xp.full((2,), 1.0); xp.top_k(m, 2)[0]; xp.unstack(t, axis=1)[0]
    xp.ones(xp.shape(t)[1:]); xp.logsumexp(m, 1); keras.random.normal((2, 3), 0.0, 1.0)
    keras.random.randint((2,), 0, 5); keras.random.categorical(m, 2); keras.random.dropout(m, 0.5)
    keras.layers.concatenate([m, m]); keras.layers.dot([m, m], 1)
    keras.losses.mean_squared_error(m, m); keras.activations.get('relu')(m)
    keras.metrics.sparse_categorical_accuracy(i[:, 0], m)
    keras.metrics.top_k_categorical_accuracy(m, m, 2); keras.regularizers.L2()(m)
"""


def _expressions(*tables):
    return [e.strip() for table in tables for e in table.replace("\n", ";").split(";") if e.strip()]


@pytest.mark.parametrize(
    ("library", "expression"),
    [("np", expression) for expression in _expressions(_SHARED, _NUMPY)]
    + [("keras.ops", expression) for expression in _expressions(_SHARED, _KERAS)],
)
def test_array_functions_agree_with_their_libraries(tmp_path, library, expression):
    maker = "np" if library == "np" else "tf"
    made = {k: f"{maker}.ones({shape}, {dtype!r})" for k, (shape, dtype) in _OPERANDS.items()}
    names = {"np": np, "tf": tf, "keras": keras}
    names |= {name: eval(text, names) for name, text in {"xp": library, **made}.items()}
    real = np.asarray(eval(expression, names))
    lines = [f"{name} = {text}" for name, text in made.items()]
    body = "; ".join([*lines, f"return tf.convert_to_tensor({expression})"])
    report = check(tmp_path, f"import keras\nxp = {library}\n@mf.model\ndef f(): {body}\n")
    result = report.models["f"].result
    assert result.shape == real.shape
    assert result.dtype in (dtypes.from_name(real.dtype.name), dtypes.ANY)


_PROGRAMS = {
    "mistakes in keras.ops": """
        from keras import ops

        @mf.model
        def f(x: Float32[B, T, 8]):
            b, t, d = ops.shape(x)
            heads = ops.reshape(x, (b, t, 2, -1))  # type Float32[B, T, 2, 4]
            return ops.matmul(x, x)  # error[tensor-shape] inner sizes
    """,
    "enums": """
        import enum

        class Pool(enum.Enum):
            ROWS = enum.auto()
            COLUMNS = enum.auto()

        class Axis(enum.IntEnum):
            TIME = 1

        AXES = {Pool.ROWS: 0, Pool.COLUMNS: 1}

        @mf.model
        def f(x: Float32[B, T]):
            a = tf.reduce_sum(x, AXES[Pool.ROWS])  # type Float32[T]
            b = tf.reduce_sum(x, Axis.TIME)  # type Float32[B]
            c = x[0] if Pool(2) is Pool.COLUMNS else x  # type Float32[T]
            return tf.stack([x for _ in Pool])  # type Float32[2, B, T]
    """,
    "generators and iterators": """
        import itertools

        def halves(x):
            yield x[:, :2]
            yield from [x[:, 2:]]

        @mf.model
        def f(x: Float32[B, 5]):
            parts = halves(x)
            a = next(parts)  # type Float32[B, 2]
            b = next(parts)  # type Float32[B, 3]
            c = tf.stack([x * m * n for m, n in itertools.product((1, 2), (1, 2, 3))])
            d = c[..., 0]  # type Float32[6, B]
            e = tf.zeros(list(itertools.accumulate(filter(None, [1, 0, 2]))))  # type Float32[1, 3]
            return sum(halves(x))  # error[tensor-shape]
    """,
    "keys that are computed": """
        import collections

        W = {"w%d" % n: tf.ones([n, n + 1]) for n in (2, 3)}

        @mf.model
        def f(x: Float32[B, 2]):
            y = x @ W["w{}".format(2)] @ W["w" + str(3)]  # type Float32[B, 4]
            seen = collections.defaultdict(list)
            seen["y"].append(y)
            z = tf.einsum("->".join(["ab", "ba"]), y)  # type Float32[4, B]
            return tf.stack(seen["y"])  # type Float32[1, B, 4]
    """,
    "axes that are computed": """
        @mf.model
        def f(x: Float32[B, T, D]):
            order = [1, 2, 0]
            y = tf.transpose(tf.transpose(x, order), np.argsort(order))  # type Float32[B, T, D]
            order.remove(2)
            a = tf.reduce_sum(x, order)  # type Float32[D]
            b = tf.reduce_sum(x, "btd".index("t"))  # type Float32[B, D]
            return tf.reduce_sum(x, np.arange(1, 3)) + np.finfo("float32").eps  # type Float32[B]
    """,
    "an instance tells what annotations cannot": """
        class Net(tf.Module):
            def __init__(self, widths: list[int], head: tf.keras.layers.Layer):
                self.stack = [tf.keras.layers.Dense(width) for width in widths] + [head]

            @mf.model
            def loss(self, x: Float32[B, 4], y: Float32[B]):
                for layer in self.stack:
                    x = layer(x)
                return x - y  # warning[tensor-suspicious] [B, 1] against [B]

        def make(head):
            return Net([8, 8], head)

        def main():
            return make(tf.keras.layers.Dense(1))
    """,
    "a base class is checked by its subclass": """
        class Base:
            def score(self, x):
                raise NotImplementedError

            @mf.model
            def best(self, x: Float32[B, D]):
                return self.score(x)  # type Float32[B]

        class Sum(Base):
            def score(self, x):
                return tf.reduce_sum(x, 1)

        scorer = Sum()
    """,
    "attributes that compile sets": """
        class Trainer(tf.keras.Model):
            def compile(self, rate):
                self.metric = tf.keras.metrics.SparseCategoricalAccuracy()

            @mf.model
            def step(self, logits: Float32[B, 5], labels: Int32[B]):
                self.metric.update_state(labels, logits)
                self.metric.update_state(logits, labels)  # error[tensor-shape]

        Trainer().compile(0.1)
    """,
    "a layer's own size of 1": """
        score = tf.keras.layers.Dense(1)

        class Heads:
            def __init__(self, count):
                self.gate = tf.keras.layers.Dense(count)

        heads = Heads(1)

        @mf.model
        def f(x: Float32[B, T, D]):
            fine = tf.nn.softmax(heads.gate(x)) + tf.nn.softmax(score(x), axis=1)
            return tf.nn.softmax(score(x))  # warning[tensor-suspicious] axis of size 1
    """,
    "silent mistakes": """
        @mf.model
        def f(x: Float32[N, D], w: Float32[D], y: Float32[N], ids: Int32[N, 1]):
            a = x @ w[:, None] - y  # warning[tensor-suspicious] [N, 1] against [N]
            b = tf.one_hot(ids, 3) * tf.zeros([len(y), 3])  # warning[tensor-suspicious] 0, :]
            pairs = x[:, None] - x
            c = tf.math.reduce_std(ids / 2, axis=1)  # warning[tensor-suspicious] size 1
            d = tf.nn.moments(ids / 2, [1])  # warning[tensor-suspicious] size 1
            e = tf.concat(x, x)  # error[tensor-shape] list the tensors
            return tf.gather_nd(x, tf.stack([ids[:, 0]] * 2))  # error[tensor-shape] axis=-1
    """,
    "subclasses of Keras's losses, metrics and models": """
        class Gap(tf.keras.losses.Loss):
            def call(self, y_true, y_pred):
                return y_true - y_pred  # error[tensor-shape]

        class Total(tf.keras.metrics.Metric):
            def __init__(self):
                super().__init__()
                self.total = self.add_weight(shape=(3,))

            def update_state(self, x):
                self.total.assign_add(tf.reduce_sum(x, 0))

            def result(self):
                return self.total * 1

        class Tower(tf.keras.Sequential):
            def __init__(self):
                super().__init__([tf.keras.layers.Dense(3, name="top")])

        gap, total, tower = Gap(), Total(), Tower()

        @mf.model
        def f(x: Float32[B, 4]):
            y = tower(x)  # type Float32[B, 3]
            kernel = tower.get_layer("top").kernel  # type Float32[4, 3]
            seen = total(y)  # type Float32[3]
            return gap(x, y)
    """,
    "the user's layers along a sequence": """
        class Cell(tf.keras.layers.Layer):
            state_size = 4

            def call(self, x, states):
                h = states[0] + x[:, :1]
                return h, [h]

        rnn = tf.keras.layers.RNN(Cell(), return_sequences=True)
        each = tf.keras.layers.TimeDistributed(tf.keras.Sequential([tf.keras.layers.Dense(2)]))
        cell = tf.keras.layers.LSTMCell(5)

        @mf.model
        def f(x: Float32[B, T, 3]):
            h, c = cell.get_initial_state(len(x))
            state = h + c  # type Float32[B, 5]
            return each(rnn(x))  # type Float32[B, T, 2]
    """,
    "datasets": """
        @mf.model
        def step(x: Float32[B, 3], y: Int32[B]):
            return x

        def main():
            data = tf.data.Dataset.from_tensor_slices((tf.ones([9, 4]), tf.range(9)))
            for x, y in data.shuffle(9).map(lambda x, y: (x[1:], y)).batch(2):
                step(x, y)
            for x, y in data.batch(2):
                step(x, y)  # error[tensor-shape]
    """,
    "ragged, sparse and looked-up tensors": """
        lookup = tf.keras.layers.StringLookup(vocabulary=["a"])

        @mf.model
        def f(lines: mf.String[B], table: Float32[N, D]):
            vectors = tf.gather(table, lookup(tf.strings.split(lines)))
            mean = tf.reduce_mean(vectors * 2.0, axis=1)  # type Float32[B, D]
            padded = vectors.to_tensor(shape=[None, 7, None])  # type Float32[B, 7, D]
            return tf.sparse.to_dense(tf.sparse.from_dense(table) * 2.0)  # type Float32[N, D]
    """,
    "variables and operators": """
        store = tf.Variable(tf.ones([8, 3]))

        @mf.model
        def f(rows: Int32[K], x: Float32[K, 4], a: Float32[N, N]):
            read = store.sparse_read(rows)  # type Float32[K, 3]
            solved = tf.linalg.LinearOperatorLowerTriangular(a).solvevec(a[0])  # type Float32[N]
            store.scatter_add(tf.IndexedSlices(x, rows))  # error[tensor-shape]
    """,
}


@pytest.mark.parametrize("name", _PROGRAMS)
def test_program(tmp_path, name):
    check(tmp_path, _PROGRAMS[name])


def test_live_enums_generators_and_datasets(tmp_path):
    program = load(
        tmp_path,
        """
        import enum

        class Pool(enum.Enum):
            SUM = "sum"
            MAX = "max"

        POOLS = {Pool.SUM: tf.reduce_sum, Pool.MAX: tf.reduce_max}
        pool = Pool.SUM

        def columns(x):
            for at in range(2):
                yield x[:, at]

        @mf.model
        def f(x: Float32[B, 2]):
            total = 0.0
            for batch in tf.data.Dataset.from_tensor_slices(x).batch(2):
                total += POOLS[pool](sum(columns(batch)))
            return total + tf.zeros([])
        """,
    )
    x = tf.reshape(tf.range(6.0), [3, 2])
    assert program.f.signature.endswith("-> Float32[()]")
    assert program.f(x) == 15
    program.pool = program.Pool.MAX
    assert program.f(x[:, ::-1][:2]) == 5
