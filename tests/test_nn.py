import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_softmax

import mathflow as mf
from mathflow import Float32, Int32, nn
from tests.checking import check

B, H, T = mf.dims("B H T")
RNG = np.random.default_rng(0)
LOGITS, LABELS = RNG.normal(size=(2, 3, 5)), RNG.integers(5, size=(2, 3))
LOSSES = -np.take_along_axis(log_softmax(LOGITS, axis=2), LABELS[..., None], axis=2)[..., 0]


@pytest.mark.parametrize("batch", [(), (2,), (2, 5)])
def test_linear(batch):
    x, weights, bias = (RNG.normal(size=shape) for shape in [(*batch, 3), (3, 4), 4])
    np.testing.assert_allclose(nn.linear(x, weights), x @ weights)
    np.testing.assert_allclose(nn.linear(x, weights, bias), x @ weights + bias)
    with pytest.raises(mf.ShapeError, match="`bias`"):
        nn.linear(x, weights, bias[:1])


@pytest.mark.parametrize(
    ("timesteps", "batch", "axes"),
    [(True, True, (0, 1)), (True, False, (1,)), (False, True, (0,)), (False, False, ())],
)
def test_sequence_loss(timesteps, batch, axes):
    weights = np.array([[1.0, 0.5, 2.0], [3.0, 1.0, 0.0]])
    weighted = np.average(LOSSES, axes, weights) if axes else LOSSES * weights
    for given, expected in [(None, LOSSES.mean(axes)), (weights, weighted), (0 * weights, 0)]:
        loss = nn.sequence_loss(LOGITS, LABELS, given, timesteps, batch)
        assert loss.shape == weighted.shape
        np.testing.assert_allclose(loss, expected)


def test_subsample():
    x = np.arange(48).reshape(4, 6, 2)
    np.testing.assert_array_equal(nn.subsample(x, [2, 3, 1]), x[::2, ::3])
    np.testing.assert_array_equal(nn.subsample(x[:2], (1, 6, 2)), x[:2, ::6, ::2])


@pytest.mark.parametrize(
    ("strides", "words"),
    [([2, 4], "must divide"), ([2], "one stride for each"), ([2, 0], "positive"), ([-2, 1], "pos")],
)
def test_subsample_refuses(strides, words):
    with pytest.raises(mf.ShapeError, match=words):
        nn.subsample(tf.zeros([4, 6]), strides)


def test_a_caller_inherits_the_requirement_at_any_size():
    @mf.model
    def halve(x: Float32[B, H]) -> Float32[B, H // 2]:
        return mf.nn.subsample(x, [1, 2])

    assert "H % 2 == 0" in halve.signature
    for width in (2, 4, 6):
        x = RNG.random((3, width), np.float32)
        np.testing.assert_array_equal(halve(x), x[:, ::2])
    with pytest.raises(mf.ShapeError, match="H is 5"):
        halve(tf.zeros([3, 5]))


def test_gradients_flow_through_them():
    @mf.model
    def loss(x: Float32[B, T, 5], weights: Float32[5, 5], labels: Int32[B, T]) -> Float32[()]:
        return nn.sequence_loss(nn.linear(x, weights), labels)

    weights = tf.Variable(tf.eye(5))
    with tf.GradientTape() as tape:
        value = loss(LOGITS, weights, LABELS)
    slopes = np.exp(log_softmax(LOGITS, axis=2)) - np.eye(5)[LABELS]
    expected = np.einsum("btm,btn->mn", LOGITS, slopes) / LABELS.size
    np.testing.assert_allclose(tape.gradient(value, weights), expected, atol=1e-5)


def test_callers_get_precise_types(tmp_path):
    check(
        tmp_path,
        """
        from mathflow import nn
        from mathflow.nn import sequence_loss

        @mf.model
        def uses(x: Float32[B, T, 4], w: Float32[4, 7], labels: Int32[B, T], mask: Float32[B, T]):
            y = mf.nn.linear(x, w)  # type Float32[B, T, 7]
            one = nn.linear(x[0, 0], w, w[0])  # type Float32[7]
            a = sequence_loss(y, labels)  # type Float32[()]
            b = sequence_loss(y, labels, mask, average_across_batch=False)  # type Float32[B]
            c = sequence_loss(y, labels, average_across_timesteps=False)  # type Float32[T]
            d = sequence_loss(y, labels, mask, False, False)  # type Float32[B, T]
            e = nn.subsample(x, [1, 1, 2])  # type Float32[B, T, 2]

        @mf.model
        def mistakes(x: Float32[B, T, 4], w: Float32[5, 7], labels: Int32[T, B]):
            nn.linear(x, w)  # error[tensor-shape] `weights`
            sequence_loss(x, labels)  # error[tensor-shape] `labels`
            nn.subsample(x, [1, 1, 3])  # error[tensor-shape] `size` is 4 and `stride` is 3
            nn.subsample(x, [1, 1])  # error[tensor-shape] one stride for each axis

        nn.subsample(tf.zeros([4, 6]), [2, 4])  # error[tensor-shape] must divide
        """,
    )


def test_nn_is_imported_only_when_it_is_asked_for():
    program = "import sys, mathflow; print({'mathflow.nn', 'tensorflow'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
    assert mf.__getattr__("nn") is nn
    assert not hasattr(mf, "nm")
