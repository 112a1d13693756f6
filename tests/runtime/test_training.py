"""Training inside a model and around it, against the same code without mathflow."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import mathflow as mf
from mathflow import Float32, Int32, UInt8

B, D, H, N, W = mf.dims("B D H N W")
RNG = np.random.default_rng(0)
X, Y = RNG.random((10, 3), np.float32), RNG.random((10, 2), np.float32)
START = RNG.random((3, 2), np.float32)


def assert_close(ours, expected):
    for a, b in zip(tf.nest.flatten(ours), tf.nest.flatten(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-6)


@mf.model
def squared_error(x: Float32[B, D], y: Float32[B, N], w: Float32[D, N]) -> Float32[()]:
    return tf.reduce_sum((x @ w - y) ** 2)


def test_a_tape_around_a_model_reaches_variables_and_watched_tensors():
    w = tf.Variable(START)
    for rows in (10, 4, 7):
        x, y = tf.constant(X[:rows]), Y[:rows]
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = squared_error(x, y, w)
        errors = X[:rows] @ START - y
        assert_close(tape.gradient(loss, [w, x]), [2 * X[:rows].T @ errors, 2 * errors @ START.T])


def test_a_gradient_inside_a_model_has_its_sources_type():
    @mf.model
    def gradient(x: Float32[B, D], y: Float32[B, N], w: Float32[D, N]):
        with tf.GradientTape() as tape:
            tape.watch(w)
            loss = squared_error(x, y, w)
        return tape.gradient(loss, w)

    assert "-> Float32[D, N]" in gradient.signature
    assert_close(gradient(X, Y, START), 2 * X.T @ (X @ START - Y))


def test_a_tape_around_a_tape_gives_second_derivatives():
    @mf.model
    def slope(x: Float32[N]) -> Float32[N]:
        with tf.GradientTape() as tape:
            tape.watch(x)
            cubes = x**3
        return tape.gradient(cubes, x)

    x = tf.Variable([1.0, 2.0])
    with tf.GradientTape() as tape:
        first = slope(x)
    assert_close([first, tape.gradient(first, x)], [np.array([3, 12]), np.array([6, 12])])


def test_variable_updates_happen_in_order():
    total = tf.Variable(tf.zeros([3]))

    @mf.model
    def accumulate(x: Float32[B, 3]) -> tuple[Float32[3], Float32[3]]:
        before = total * 1.0
        total.assign_add(tf.reduce_sum(x, axis=0))
        return before, total * 1.0

    accumulate(X)
    assert_close(accumulate(X[:2]), (X.sum(0), X.sum(0) + X[:2].sum(0)))


@pytest.mark.parametrize("rows", [3, 10])
def test_an_update_of_the_wrong_shape_is_refused_before_any_update(rows):
    calls, w = tf.Variable(0), tf.Variable(START)

    @mf.model
    def step(x: Float32[B, 3], y: Float32[B, 2]) -> None:
        calls.assign_add(1)
        w.assign_sub(tf.transpose(y) @ x)

    with pytest.raises(mf.ShapeError, match=r"\[3, 2\].*\[2, 3\]|\[2, 3\].*\[3, 2\]"):
        step(X[:rows], Y[:rows])
    assert int(calls) == 0


def test_an_update_of_a_variable_argument_is_held_to_its_size():
    @mf.model
    def store(target: Float32[None], values: Float32[N]) -> None:
        target.assign(2 * values)

    target = tf.Variable([0.0, 0.0])
    store(target, [1.0, 2.0])
    with pytest.raises(mf.ShapeError):
        store(target, [1.0, 2.0, 3.0])
    assert target.numpy().tolist() == [2, 4]


OPTIMIZERS = {
    "momentum": lambda: tf.keras.optimizers.SGD(0.01, momentum=0.9),
    "schedule": lambda: tf.keras.optimizers.AdamW(
        tf.keras.optimizers.schedules.ExponentialDecay(0.1, 2, 0.5), clipnorm=1.0
    ),
}


@pytest.mark.parametrize("make_optimizer", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_keras_optimizers_inside_a_model(make_optimizer):
    def outcome(decorate):
        w, optimizer = tf.Variable(START), make_optimizer()

        @decorate
        def step(x: Float32[B, 3], y: Float32[B, 2]) -> Float32[()]:
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum((x @ w - y) ** 2)
            optimizer.apply_gradients([(tape.gradient(loss, w), w)])
            return loss

        losses = [step(tf.constant(X[:rows]), tf.constant(Y[:rows])) for rows in (10, 10, 6, 3)]
        return [losses, w, int(optimizer.iterations)]

    assert_close(outcome(mf.model), outcome(lambda function: function))


def keras_model(decorate_call, decorate_step):
    class Regressor(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.norm = tf.keras.layers.BatchNormalization()
            self.dropout = tf.keras.layers.Dropout(0.5, seed=1)
            self.dense = tf.keras.layers.Dense(2, kernel_initializer="ones")

        @decorate_call
        def call(self, x: Float32[B, 3], training: bool = False) -> Float32[B, 2]:
            return self.dense(self.dropout(self.norm(x, training=training), training=training))

        @decorate_step
        def train_step(self, data: tuple[Float32[B, 3], Float32[B, 2]]) -> dict[str, Float32[()]]:
            x, y = data
            with tf.GradientTape() as tape:
                loss = self.compute_loss(y=y, y_pred=self(x, training=True))
            gradients = tape.gradient(loss, self.trainable_variables)
            self.optimizer.apply(gradients, self.trainable_variables)
            return {"error": loss}

    return Regressor()


def undecorated(function):
    return function


def fitted(model):
    model.compile(optimizer=tf.keras.optimizers.SGD(0.1), loss="mse")
    history = model.fit(X, Y, batch_size=4, epochs=2, shuffle=False, verbose=0).history
    return [history["error"], model.get_weights(), model.predict(X, verbose=0)]


@pytest.fixture(scope="module")
def plain_fit():
    return fitted(keras_model(undecorated, undecorated))


@pytest.mark.parametrize(
    "decorators",
    [(mf.model, undecorated), (undecorated, mf.model), (mf.model, mf.model)],
    ids=["call", "train_step", "both"],
)
def test_fit(decorators, plain_fit):
    assert_close(fitted(keras_model(*decorators)), plain_fit)


def test_fit_with_a_model_as_the_loss():
    @mf.model
    def mean_square(y: Float32[B, N], predicted: Float32[B, N]) -> Float32[B]:
        return tf.reduce_mean((y - predicted) ** 2, axis=1)

    def losses(loss):
        model = tf.keras.Sequential([tf.keras.layers.Dense(2, kernel_initializer="ones")])
        model.compile(optimizer="sgd", loss=loss)
        return model.fit(X, Y, batch_size=4, epochs=2, shuffle=False, verbose=0).history["loss"]

    assert_close(losses(mean_square), losses("mse"))


@mf.model
def prepare(image: UInt8[H, W], label: Int32[()]) -> tuple[Float32[H * W], Float32[3]]:
    return tf.reshape(tf.cast(image, tf.float32) / 255, [-1]), tf.one_hot(label, 3)


def test_a_dataset_maps_with_a_model():
    images, labels = np.arange(18, dtype=np.uint8).reshape(3, 2, 3), np.array([2, 0, 1], np.int32)
    mapped = tf.data.Dataset.from_tensor_slices((images, labels)).map(prepare, num_parallel_calls=2)
    assert [spec.shape for spec in mapped.element_spec] == [(6,), (3,)]
    assert_close(next(iter(mapped.batch(3))), (images.reshape(3, 6) / 255, np.eye(3)[labels]))
    with pytest.raises(mf.ShapeError, match="image"):
        tf.data.Dataset.from_tensors((images, labels[0])).map(prepare)


def test_a_dataset_checks_the_sizes_that_only_its_elements_tell():
    batches = tf.data.Dataset.zip(
        tf.data.Dataset.from_tensor_slices(X).batch(9),
        tf.data.Dataset.from_tensor_slices(np.vstack([Y, Y])).batch(9),
    )
    losses = iter(batches.map(lambda x, y: squared_error(x, y, START)))
    assert_close(next(losses), np.sum((X[:9] @ START - Y[:9]) ** 2))
    # TensorFlow alone would broadcast the one remaining row.
    with pytest.raises(tf.errors.InvalidArgumentError, match="squared_error"):
        next(losses)


def module(decorate, scale):
    class Affine(tf.Module):
        def __init__(self):
            super().__init__()
            self.w = tf.Variable(scale * START)
            self.shifts = [tf.Variable([scale, 1.0]), tf.Variable([2.0, scale])]

        @decorate
        def __call__(self, x: Float32[B, 3]) -> Float32[B, 2]:
            return x @ self.w + sum(self.shifts)

    return Affine()


@pytest.mark.parametrize(("writer", "reader"), [(mf.model, undecorated), (undecorated, mf.model)])
def test_checkpoints_pass_both_ways(writer, reader, tmp_path):
    saved, restored = module(writer, 2.0), module(reader, 5.0)
    expected = saved(tf.constant(X))
    # It has been traced with its old values.
    assert not np.allclose(restored(tf.constant(X)), expected)
    path = tf.train.Checkpoint(net=saved).save(tmp_path / "net")
    tf.train.Checkpoint(net=restored).restore(path).assert_consumed()
    assert_close(restored(tf.constant(X)), expected)
    assert len(saved.trainable_variables) == len(restored.trainable_variables) == 3


SERVER = """
import sys
sys.modules["mathflow"] = None
import numpy as np
import tensorflow as tf
loaded = tf.saved_model.load("saved")
serve, x = loaded.signatures["serving_default"], np.load("x.npy")
np.savez("served.npz", *[serve(x=tf.constant(x[:rows]))["output_0"] for rows in (0, 1, 10)])
"""


def test_a_saved_model_serves_any_batch_without_mathflow(tmp_path):
    net = module(mf.model, 2.0)
    tf.saved_model.save(net, tmp_path / "saved", signatures=net.__call__.get_concrete_function())
    np.save(tmp_path / "x.npy", X)
    subprocess.run([sys.executable, "-c", SERVER], cwd=tmp_path, check=True)
    expected = X @ (2 * START) + [4, 3]
    assert_close([*np.load(tmp_path / "served.npz").values()], [expected[:n] for n in (0, 1, 10)])


def test_a_tape_watches_a_variable_that_only_the_call_shows():
    def steepness(w: Float32[N]):
        with tf.GradientTape() as tape:
            y = tf.square(w)
        return 2 * tape.gradient(y, w)

    with pytest.raises(mf.MathflowError, match="does not watch"):
        mf.model(steepness)(tf.constant([3.0]))
    assert mf.model(steepness)(tf.Variable([3.0])).numpy().tolist() == [12.0]
