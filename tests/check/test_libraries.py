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
