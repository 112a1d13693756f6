"""Models that use einops give what the plain function gives, also where sizes are dynamic."""

import numpy as np
import pytest
import tensorflow as tf

from mathflow import ShapeError
from mathflow.cli import main
from tests.checking import load, write

SOURCE = """
import einops
import keras
from einops import einsum, pack, parse_shape, rearrange, reduce, repeat, unpack
from einops.layers.tensorflow import EinMix, Rearrange

SPLIT = keras.Sequential([Rearrange("b t (h d) -> b h t d", h=2)])
MIX = EinMix("b h t d -> b t e", "h d e", "e", h=2, d=2, e=3)
MIX(tf.ones([1, 2, 1, 2]))

@mf.model
def attention(x: Float32[B, T, 4]) -> Float32[B, T, 4]:
    q = rearrange(x, "b t (h d) -> (b h) t d", h=2)
    weights = tf.nn.softmax(einsum(q, q, "n i d, n j d -> n i j"))
    return einops.rearrange(weights @ q, "(b h) t d -> b t (h d)", b=x.shape[0])

@mf.model
def with_token(x: Float32[B, T, 4]) -> Float32[B, T, 4]:
    token = repeat([1.0, 2.0, 3.0, 4.0], "d -> b d", b=len(x))
    both, shapes = pack([token, x], "b * d")
    first, rest = unpack(tf.cumsum(both, 1), shapes, "b * d")
    return rest + rearrange(first, "b d -> b 1 d")

@mf.model
def halves(x: Float32[B, T, 4]) -> Float32[B, T, 2]:
    left, right = unpack(x, [[2], [-1]], "b t *")
    flat = reduce(left * right, "b t d -> (b t) d", "sum")
    return rearrange(flat, "(b t) d -> b t d", **parse_shape(x, "b t _"))

@mf.model
def layered(x: Float32[B, T, 4]) -> Float32[B, T, 3]:
    return MIX(SPLIT(x))

@mf.model
def counted(x: Float32[B, T, 4]) -> Float32[B, 4]:
    total, ((steps,),) = x[:, 0] * 0, pack([x], "b * d")[1]
    for step in range(steps):
        total += x[:, step]
    return total

@mf.model
def thirds(x: Float32[B, D]):
    return rearrange(x, "b (k d) -> k b d", k=3)
"""
MODELS = ["attention", "with_token", "halves", "layered", "counted"]
DATA = [tf.constant(np.random.default_rng(n).random((n, n + 1, 4), "float32")) for n in range(1, 6)]


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    return load(tmp_path_factory.mktemp("einops"), SOURCE, "with_einops")


@pytest.fixture(scope="module")
def plain(module, tmp_path_factory):
    text = SOURCE.replace("@mf.model", "").replace("[1.0, 2.0, 3.0, 4.0]", "tf.range(1.0, 5)")
    loaded = load(tmp_path_factory.mktemp("plain"), text, "plain_einops")
    loaded.MIX = module.MIX
    return loaded


def assert_like(function, expected):
    for x in DATA:
        np.testing.assert_allclose(function(x), expected(x), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_calls_of_changing_sizes(module, plain, name):
    assert_like(getattr(module, name), getattr(plain, name))


@pytest.mark.parametrize("name", MODELS)
def test_an_export_with_open_sizes(module, plain, name, tmp_path):
    saved = tf.Module()
    saved.layers = [module.MIX, module.SPLIT]
    saved.weights = [weight.value for weight in module.MIX.weights]
    saved.f = tf.function(getattr(module, name), input_signature=[tf.TensorSpec([None, None, 4])])
    tf.saved_model.save(saved, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    assert_like(loaded.f, getattr(plain, name))


@pytest.mark.parametrize("name", ["attention", "with_token"])
def test_an_emitted_module_imports_einops(plain, name, tmp_path, capsys):
    assert main(["emit", f"{write(tmp_path, SOURCE)}:{name}"]) == 0
    namespace = {}
    exec(capsys.readouterr().out, namespace)
    assert_like(namespace[name], getattr(plain, name))


def test_nothing_is_left_unchecked(tmp_path):
    assert main(["check", "--strict", str(write(tmp_path, SOURCE))]) == 0


def test_a_call_is_held_to_what_a_pattern_requires(module):
    with pytest.raises(ShapeError, match="D % 3 == 0"):
        module.thirds(tf.ones([2, 4]))
