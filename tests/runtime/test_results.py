"""Results are held to the return annotation, even where the proof of it is false."""

from typing import NamedTuple

import pytest
import tensorflow as tf

import mathflow as mf
from mathflow import Float32
from tests.runtime.saved import values

N, M = mf.dims("N M")


@pytest.fixture
def misled(monkeypatch):
    """Return a function that has `tf.nn.selu`, once a model is proved, do something else."""

    def mislead(model, replacement):
        model.check()
        monkeypatch.setattr(tf, "nn", type("nn", (), {"selu": staticmethod(replacement)}))

    return mislead


def positives(x):
    return tf.boolean_mask(x, x > 0)


def proved(jit=False):
    @mf.model(jit=jit)
    def f(x: Float32[N]) -> tuple[Float32[N], int]:
        return tf.nn.selu(x), 1

    return f


@pytest.mark.parametrize("wrong", [lambda x: x[1:], lambda x: x[None], lambda x: x > 0])
def test_what_the_traced_type_contradicts_is_refused_before_it_runs(misled, wrong):
    misled(f := proved(), wrong)
    for call in (f, tf.function(lambda x: f(x), autograph=False)):
        with pytest.raises(mf.ShapeError, match=r"the result\[0\] of `f` must be Float32\[N\]"):
            call(tf.ones([3]))


@pytest.mark.parametrize("jit", [False, "auto"])
def test_a_size_that_only_the_run_tells_is_checked_at_each_call(misled, jit):
    misled(f := proved(jit), positives)
    for size in (*[2] * 20, 3, 4):
        assert values(f(tf.ones([size]))[0]) == [1] * size
    for x in ([1.0, -1.0], [1.0, 1.0, -1.0, 1.0]):
        with pytest.raises(mf.ShapeError, match=rf"`result\[0\]` has shape \[{len(x) - 1}\]"):
            f(tf.constant(x))


def test_a_concrete_function_keeps_the_check(misled):
    misled(f := proved(), positives)
    traced = f.get_concrete_function()
    assert values(traced(tf.ones([2]))[0]) == [1, 1]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"result\[0\]"):
        traced(tf.constant([1.0, -1.0]))


class Summary(NamedTuple):
    kept: Float32[M]
    count: int


def test_right_results_of_every_form_pass():
    @mf.model
    def f(
        x: Float32[N],
    ) -> tuple[Summary, Float32[M], Float32[N] | None, dict[str, Float32[()]], N]:
        kept = positives(x)
        return Summary(kept, 1), kept, None, {"one": 1.0}, x.shape[0]

    for x in ([1.0, -1.0], [1.0, 2.0, -1.0], [1.0, 2.0, 3.0, -1.0]):
        assert values(f(x)[1]) == x[:-1]
