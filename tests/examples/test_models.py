"""The first examples, against results worked out without mathflow."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from sklearn.datasets import load_digits

from examples import cifar, demo, digits, literals


def test_literal_arithmetic():
    assert literals.product().numpy().tolist() == [[4], [3]]
    assert literals.total().numpy().tolist() == [6]
    assert literals.scaled_difference().numpy().tolist() == [100]
    assert literals.side_by_side().numpy().tolist() == [[2, 2], [3, 3]]


def plain_cifar(x, weights):
    for filters, shift in (weights[0:2], weights[2:4]):
        x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, filters, 1, "SAME"), shift))
        x = tf.nn.lrn(tf.nn.max_pool(x, 2, 2, "VALID"), 4, 1.0, 0.001 / 9, 0.75)
    x = tf.reshape(x, [len(x), 4096])
    for w, b in (weights[4:6], weights[6:8]):
        x = tf.nn.relu(x @ w + b)
    return x @ weights[8] + weights[9]


@pytest.fixture(scope="module")
def weights():
    tf.random.set_seed(0)
    return cifar.initial_weights()


@pytest.mark.parametrize("batch", [1, 2, 3])
def test_cifar_values_and_gradients_are_tensorflows(weights, batch):
    images = tf.random.stateless_uniform([batch, 32, 32, 3], [batch, 0])

    def outcome(network):
        with tf.GradientTape() as tape:
            logits = network(images, weights)
            loss = tf.reduce_sum(tf.sin(logits))
        return [logits, *tape.gradient(loss, weights)]

    for ours, plain in zip(outcome(cifar.network), outcome(plain_cifar), strict=True):
        assert np.any(plain)
        np.testing.assert_allclose(ours, plain, rtol=1e-4, atol=1e-4)


WITHOUT_MATHFLOW = """
import sys, types
sys.modules["mathflow"] = None
import numpy as np
import tensorflow as tf
import emitted
arrays = {name: tf.constant(array) for name, array in np.load("inputs.npz").items()}
np.save("logits.npy", emitted.network(arrays.pop("images"), types.SimpleNamespace(**arrays)))
"""


def test_emitted_cifar_runs_without_mathflow(weights, tmp_path):
    images = tf.random.stateless_uniform([2, 32, 32, 3], [0, 0])
    np.savez(tmp_path / "inputs.npz", images=images, **weights._asdict())
    emit = ["-m", "mathflow", "emit", f"{cifar.__file__}:network", "-o", "emitted.py"]
    for arguments in (emit, ["-c", WITHOUT_MATHFLOW]):
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, check=True)
    logits = np.load(tmp_path / "logits.npy")
    np.testing.assert_allclose(logits, plain_cifar(images, weights), atol=1e-4)


def test_digits_reach_95_percent_on_held_out_images():
    data = load_digits()
    held_out = np.random.default_rng(0).random(len(data.target)) < 0.25
    classifier = digits.train(data.images[~held_out], data.target[~held_out])
    hidden = np.maximum(data.data[held_out] / 16 @ classifier.w1.numpy() + classifier.b1.numpy(), 0)
    guesses = np.argmax(hidden @ classifier.w2.numpy() + classifier.b2.numpy(), axis=1)
    accuracy = np.mean(guesses == data.target[held_out])
    assert accuracy >= 0.95
    reported = classifier.accuracy(data.images[held_out], data.target[held_out])
    assert float(reported) == pytest.approx(accuracy)


def test_the_demo_shows_its_steps(capfd):
    demo.main()
    script, passed, refused, source, result = capfd.readouterr().out.split("=\n\n")[1:]
    assert "needs one-hot labels [60000, 10]" in script
    assert "Success: no issues found" in passed
    assert "cannot multiply [B, 3] by [5, 4]" in refused
    assert demo.classify.source in source
    odds = np.exp([1.1, 2.2, 1.8, 0.0])
    assert f"{odds[0] / odds.sum():.7f}"[:-2] in result
