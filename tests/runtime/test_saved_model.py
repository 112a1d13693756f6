"""`tf.saved_model.save` keeps models as it keeps `tf.function`s."""

import functools

import keras
import pytest
import tensorflow as tf

import mathflow as mf
from mathflow import Float, Float32
from tests.runtime.saved import values

B, N = mf.dims("B N")


@pytest.fixture
def reloaded(tmp_path):
    def save_and_load(root, **options):
        tf.saved_model.save(root, tmp_path, **options)
        return tf.saved_model.load(tmp_path)

    return save_and_load


class Scaler(tf.Module):
    def __init__(self):
        self.w = tf.Variable([2.0, 3.0])

    @mf.model
    def __call__(self, x: Float32[B, 2]) -> Float32[B, 2]:
        return x * self.w


@mf.model
def negated(x: Float32[N]):
    return -x


def test_a_method_that_was_never_called_serves_every_size(reloaded):
    loaded = reloaded(Scaler())
    assert values(loaded(tf.ones([3, 2]))) == [[2, 3]] * 3
    assert values(loaded.signatures["serving_default"](x=tf.ones([1, 2]))["output_0"]) == [[2, 3]]
    with tf.GradientTape() as tape:
        y = loaded(tf.ones([3, 2]))
    assert values(tape.gradient(y, loaded.w)) == [3, 3]


def test_attributes_children_and_named_signatures(reloaded):
    root = tf.train.Checkpoint(child=Scaler())
    root.negated = negated
    loaded = reloaded(root, signatures={"scale": root.child.__call__})
    assert values(loaded.negated(tf.ones([2]))) == [-1, -1]
    assert values(loaded.child(tf.ones([1, 2]))) == [[2, 3]]
    assert list(loaded.signatures) == ["scale"]


def twice(function):
    return functools.wraps(function)(lambda *args: 2 * function(*args))


class Several(tf.Module):
    @mf.model
    def shift(self, x: Float[N], up: bool = False):
        return x + 1 if up else x - 1

    @mf.model
    def total(self, x: Float32[N]):
        return tf.add_n(tf.unstack(x))

    @mf.model
    @twice
    def wrapped(self, x: Float32[N]):
        return x

    @mf.model
    def unannotated(self, x):
        return x

    @tf.function(input_signature=[tf.TensorSpec([])])
    def serve(self, x):
        return x


def test_the_calls_so_far_are_served_where_annotations_do_not_tell(reloaded):
    several = Several()
    several.shift(tf.ones([1], tf.float64)), several.shift(tf.ones([1]), up=True)
    several.total(tf.ones([3])), several.wrapped(tf.ones([1]))
    loaded = reloaded(several)
    assert values(loaded.shift(tf.ones([2], tf.float64))) == [0, 0]
    assert values(loaded.shift(tf.ones([2]), up=True)) == [2, 2]
    assert values(loaded.total(tf.ones([3]))) == 3
    assert values(loaded.wrapped(tf.ones([1]))) == [2]
    assert list(loaded.signatures) == ["serving_default"]


def test_a_method_that_cannot_be_traced_is_named(reloaded):
    with pytest.warns(UserWarning, match="`total` is not saved"):
        reloaded(Several())


def test_methods_that_were_never_used_do_not_stop_a_save(reloaded):
    outside = tf.Variable(1.0)

    class Untidy(Scaler):
        @mf.model
        def wrong(self, x: Float32[2, 3]):
            return x @ x

        @mf.model
        def borrowing(self, x: Float32[N]):
            return x * outside

    with pytest.warns(UserWarning) as caught:
        assert values(reloaded(Untidy())(tf.ones([1, 2]))) == [[2, 3]]
    assert {str(w.message).split("`")[1] for w in caught} == {"wrong", "borrowing"}


def test_a_variable_argument_is_still_one_when_loaded(reloaded):
    class Stepper(Scaler):
        @mf.model
        def step(self, total: Float32[2]):
            total.assign_add(self.w)

    stepper, total = Stepper(), tf.Variable([0.0, 0.0])
    stepper.step(total)
    loaded = reloaded(stepper)
    loaded.step(total)
    assert values(total) == [4, 6]


def test_a_keras_models_own_methods_are_kept_and_its_training_is_not_traced(reloaded):
    class Coder(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = keras.layers.Dense(1, kernel_initializer="ones")

        def call(self, x):
            return self.dense(x)

        @mf.model
        def encode(self, x: Float32[B, 2]):
            return self.dense(x) + 1

        @mf.model
        def train_step(self, data: Float32[B, 2]):
            traced.append(data)

    traced, coder = [], Coder()
    coder(tf.ones([1, 2]))
    assert values(reloaded(coder).encode(tf.ones([2, 2]))) == [[3], [3]]
    assert not traced
