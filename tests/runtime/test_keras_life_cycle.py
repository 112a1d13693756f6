"""Keras builds, fits, saves, loads, clones and exports what holds models, for every dtype."""

import copy
import pickle
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import mathflow as mf
from mathflow import Bool, Float, Float32, Float64, Int, Int32, String, UInt8

B, T, N = mf.dims("B T N")
IDS = np.arange(6, dtype=np.int32).reshape(2, 3)
register = keras.saving.register_keras_serializable("life_cycle")


class Base(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.embed, self.head = keras.layers.Embedding(10, 4), keras.layers.Dense(2)


@register
class Tagger(Base):
    @mf.model
    def call(self, ids: Int32[B, T]) -> Float32[B, T, 2]:
        return self.head(self.embed(ids))


@register
class AnyInteger(Base):
    @mf.model
    def call(self, ids: Int[B, T], training: bool = False):
        return self.head(self.embed(ids))


@register
class Bytes(Base):
    @mf.model
    def call(self, pixels: UInt8[B, T]):
        return self.head(self.embed(pixels))


@register
class Masked(Base):
    @mf.model
    def call(self, inputs: tuple[Int32[B, T], Bool[B, T]]):
        ids, keep = inputs
        return self.head(self.embed(tf.where(keep, ids, 0)))


@register
class Words(Base):
    @mf.model
    def call(self, words: String[B, T]):
        return self.head(self.embed(tf.strings.length(words)))


@register
class Delegating(Base):
    def call(self, ids):
        return self.head(self.encode(ids))

    @mf.model
    def encode(self, ids: Int32[B, T]) -> Float32[B, T, 4]:
        return self.embed(ids)


@register
class Wide(Base):
    @mf.model
    def call(self, x: Float64[B, T]):
        return self.head(self.embed(tf.cast(x * tf.constant(2, tf.float64), tf.int32) // 2))


@mf.extern
def checked_ids(ids: Int32[B, T]) -> Int32[B, T]:
    return ids


@register
class Trusting(Base):
    def call(self, ids):
        return self.head(self.embed(checked_ids(ids)))


CASES = {
    Trusting: IDS,
    Tagger: IDS,
    AnyInteger: IDS.astype(np.int64),
    Bytes: IDS.astype(np.uint8),
    Masked: (IDS, IDS > 1),
    Words: tf.constant([["a", "bb", ""], ["ccc", "d", "ee"]]),
    Delegating: IDS,
    Wide: IDS.astype(np.float64),
}


@pytest.mark.parametrize("cls", CASES, ids=lambda cls: cls.__name__)
def test_a_saved_model_loads_with_all_its_weights(cls, tmp_path):
    model, x = cls(), CASES[cls]
    expected = model(x)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert len(loaded.weights) == 3
    assert_allclose(loaded(x), expected)


def test_a_file_of_the_first_release_loads_whole():
    """mathflow 0.1 saved it, from this `Tagger` with weights that count up in tenths."""
    loaded = keras.saving.load_model(Path(__file__).with_name("first_release.keras"))
    table, kernel, bias = (
        np.arange(n).reshape(s) / 10 for n, s in [(40, (10, 4)), (8, (4, 2)), (2, 2)]
    )
    assert_allclose(loaded(IDS), table[IDS] @ kernel + bias, rtol=1e-6)


def test_fit_evaluate_copy_clone_and_export_on_int64_ids(tmp_path):
    model, ids = Tagger(), IDS.astype(np.int64)
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    before = model.evaluate(ids, ids % 2, verbose=0)
    model.fit(ids, ids % 2, epochs=2, verbose=0)
    assert model.evaluate(ids, ids % 2, verbose=0) < before
    expected = model(IDS)
    for twin in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_allclose(twin(ids), expected)
    clone = keras.models.clone_model(model)
    clone(IDS), clone.set_weights(model.get_weights())
    assert_allclose(clone(IDS), expected)
    model.export(tmp_path, verbose=False)
    served = tf.saved_model.load(tmp_path)
    assert_allclose(served.serve(IDS.astype(np.float32)), expected, rtol=1e-5)
    with pytest.raises(tf.errors.InvalidArgumentError, match="int32 cannot hold"):
        served.serve(IDS.astype(np.float32) + 0.5)


def test_only_keras_gets_conversions_and_only_without_loss():
    model = Tagger()
    model(IDS.astype(np.int64))
    for wrong in (IDS + 0.5, IDS.astype(np.int64) + 2**32):
        with pytest.raises(mf.ShapeError, match="must be Int32"):
            model(wrong)
    with pytest.raises(mf.ShapeError, match="must be Int32"):
        model.call(tf.constant(IDS, tf.int64))


@register
class Gated(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.dense = keras.layers.Dense(3, dtype=self.dtype_policy)

    @mf.model
    def call(self, x: Float[B, 3]):
        return tf.cast(x, self.compute_dtype) + self.dense(x)


def test_a_mixed_precision_model_reloads(tmp_path):
    model, x = Gated(dtype="mixed_bfloat16"), IDS.astype(np.float32)
    expected = model(x)
    model.save(tmp_path / "model.keras")
    result = keras.saving.load_model(tmp_path / "model.keras")(x)
    assert result.dtype == tf.bfloat16 and tf.reduce_all(result == expected)


@register
@mf.model
def squash(x: Float[..., N]) -> Float[..., N]:
    return x / (1 + tf.abs(x))


@register
@mf.model
def surprise(labels: Int32[B], logits: Float32[B, N]) -> Float32[B]:
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)


@register
@mf.extern
def outside(x: Float32[B, N]) -> Float32[B, N]:
    return -x


def test_an_extern_in_a_lambda(tmp_path):
    keras.Sequential([keras.Input((3,)), keras.layers.Lambda(outside)]).save(tmp_path / "m.keras")
    assert_allclose(keras.saving.load_model(tmp_path / "m.keras")(IDS), -IDS)


def test_models_as_activation_lambda_loss_and_metric(tmp_path):
    layers = [keras.layers.Dense(4, squash), keras.layers.Lambda(squash)]
    model = keras.Sequential([keras.Input((3,)), *layers])
    model.compile("sgd", surprise, metrics=[surprise])
    x, y = IDS.astype(np.float32), np.array([1, 3])
    model.fit(x, y, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.layers[0].activation is loaded.layers[1].function is squash
    expected = np.mean(keras.losses.sparse_categorical_crossentropy(y, model(x), from_logits=True))
    assert_allclose(loaded.evaluate(x, y, verbose=0), [expected] * 2, rtol=1e-5)
    loaded.export(tmp_path / "served", verbose=False)
    served = tf.saved_model.load(tmp_path / "served")
    assert_allclose(served.serve(x), model(x), rtol=1e-5)
    assert keras.models.clone_model(model).layers[0].activation is squash
