"""How many traces a model costs, and how it runs inside tapes, other traces and SavedModels."""

import gc
import operator
import weakref

import numpy as np
import pytest
import tensorflow as tf

import mathflow as mf
from mathflow import Float32

B, D, N, T = mf.dims("B D N T")
Invalid = tf.errors.InvalidArgumentError


def unknown(*ranks):
    return [tf.TensorSpec(None if rank is None else [None] * rank) for rank in ranks]


@mf.model
def add(a: Float32[N], b: Float32[N]):
    return a + b


@mf.model(jit=True)
def compiled_add(a: Float32[N], b: Float32[N]):
    return a + b


@mf.model
def pairs(x: Float32[B, D]):
    assert x.shape[1] % 2 == 0
    return tf.reduce_sum(x)


class Scaler(tf.Module):
    def __init__(self, size):
        self.w = tf.Variable(tf.fill([size], 2.0))

    @mf.model
    def __call__(self, x: Float32[B, D]):
        return x * self.w


@pytest.mark.parametrize("jit", [False, "auto"])
def test_a_hundred_batch_sizes_cost_two_traces(jit, capsys):
    @mf.model(jit=jit)
    def mean(x: Float32[B, 3]):
        print("traced")
        return tf.reduce_sum(x) / len(x)

    assert [mean(np.ones([n, 3])).numpy() for n in range(1, 101)] == [3] * 100
    assert capsys.readouterr().out.count("traced") == 2


def test_a_size_that_python_needs_stays_exact():
    @mf.model
    def rows(x: Float32[T, 2]):
        return tf.add_n(tf.unstack(x))

    assert [rows(tf.ones([n, 2])).numpy()[0] for n in (1, 2, 3, 2)] == [1, 2, 3, 2]


def test_a_new_trace_sees_new_values_and_a_failed_one_is_forgotten():
    settings = {"axis": 0}

    @mf.model
    def total(x, flag: bool):
        return tf.reduce_sum(x, settings["axis"])

    assert total(tf.ones([2, 3]), True).shape == [3]
    settings["axis"] = 5
    with pytest.raises(ValueError, match="5"):
        total(tf.ones([2, 3]), False)
    settings["axis"] = 1
    assert total(tf.ones([2, 3]), False).shape == [2]


def test_functions_can_run_eagerly():
    seen = []

    @mf.model
    def spy(x: Float32[2]):
        seen.append(tf.executing_eagerly())
        return x

    x = tf.ones([2])
    spy(x), spy(x)
    tf.config.run_functions_eagerly(True)
    try:
        spy(x), spy([1, 2])
        with pytest.raises(mf.ShapeError):
            spy([1])
    finally:
        tf.config.run_functions_eagerly(False)
    assert seen == [False, True, True]


@pytest.mark.parametrize("jit", [False, True, "auto"])
def test_gradients_flow_after_the_fast_path_has_been_taken(jit):
    captured = tf.Variable([2.0])

    @mf.model(jit=jit)
    def product(x: Float32[1], v: Float32[1]):
        return x * v * captured

    x, v = tf.constant([3.0]), tf.Variable([5.0])
    for _ in range(25):
        product(x, v)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = product(x, v)
    assert [g.numpy()[0] for g in tape.gradient(y, [x, v, captured])] == [10, 6, 15]
    with tf.autodiff.ForwardAccumulator(x, tf.ones([1])) as accumulator:
        y = product(x, v)
    assert accumulator.jvp(y).numpy() == [10]


def test_variables_are_made_on_the_first_call_from_its_data():
    class Running:
        def __init__(self):
            self.total = None

        @mf.model
        def add(self, x: Float32[B, 2]):
            if self.total is None:
                self.total = tf.Variable(tf.reduce_sum(x, 0))
            return self.total.assign_add(tf.reduce_sum(x, 0))

    for running in (Running(), Running()):
        assert [running.add(tf.ones([n, 2])).numpy()[0] for n in (1, 1, 1, 2, 3)] == [2, 3, 4, 6, 9]


def test_instances_have_their_own_traces_and_can_die():
    small, large = Scaler(1), Scaler(3)
    for _ in range(2):
        assert small(tf.ones([1, 1])).shape == [1, 1]
        assert large([[1, 2, 3]]).numpy().tolist() == [[2, 4, 6]]
    references = [weakref.ref(thing) for thing in (small, large, small.w, large.w)]
    del small, large
    gc.collect()
    assert [reference() for reference in references] == [None] * 4


def test_an_object_passed_as_an_argument_can_die():
    @mf.model
    def apply(layer, x):
        return layer(x)

    layer = Scaler(2)
    apply(layer, tf.ones([1, 2]))
    reference = weakref.ref(layer)
    del layer
    gc.collect()
    assert reference() is None


def test_known_sizes_are_checked_while_an_outer_function_traces():
    with pytest.raises(mf.ShapeError, match="`b`"):
        tf.function(lambda a, b: add(a, b), autograph=False)(tf.ones([2]), tf.ones([1]))


@pytest.mark.parametrize("model", [add, compiled_add])
@pytest.mark.parametrize("rank", [1, None])
def test_unknown_sizes_become_assertions(model, rank):
    def outer(a, b):
        return model(a, b)

    traced = tf.function(outer, input_signature=unknown(rank, rank))
    assert traced([1.0, 2.0], [1.0, 1.0]).numpy().tolist() == [2, 3]
    with pytest.raises(Invalid, match=r"(?s)signature \w*add.*`a`.*\[2\].*`b`.*\[1\]"):
        traced([1.0, 2.0], [1.0])


def test_leading_axes_are_checked_where_the_rank_is_unknown():
    @mf.model
    def gate(x: Float32[..., D], y: Float32[..., D]):
        return x * y

    traced = gate.get_concrete_function()
    assert traced(tf.ones([2, 3]), tf.ones([2, 3])).shape == [2, 3]
    for shape in ([2, 1], [1, 3], [3], [2, 2, 3]):
        with pytest.raises(Invalid, match="signature gate"):
            traced(tf.ones([2, 3]), tf.ones(shape))


def test_requirements_are_checked_in_a_dataset():
    rows = tf.data.Dataset.range(2, 4).map(lambda n: tf.ones([1, n])).map(pairs)
    iterator = iter(rows)
    assert next(iterator).numpy() == 2
    with pytest.raises(Invalid, match="signature pairs"):
        next(iterator)


def test_concrete_functions_take_specs_arrays_and_annotations():
    for given in [(), (tf.TensorSpec([2]),), (np.ones(2), [1, 2])]:
        assert add.get_concrete_function(*given)(tf.ones([2]), tf.ones([2])).numpy()[0] == 2

    @mf.model
    def untyped(x):
        return x

    with pytest.raises(mf.MathflowError, match="annotation of `x`"):
        untyped.get_concrete_function()


def test_a_saved_model_serves_any_batch_and_keeps_its_checks(tmp_path):
    scaler = Scaler(2)
    signatures = {
        "scale": scaler.__call__.get_concrete_function(),
        "pairs": pairs.get_concrete_function(),
    }
    scaler.serve = add.get_concrete_function()
    gc.collect()
    tf.saved_model.save(scaler, tmp_path, signatures)
    loaded = tf.saved_model.load(tmp_path)
    for batch in (1, 5):
        (result,) = loaded.signatures["scale"](x=tf.ones([batch, 2])).values()
        np.testing.assert_array_equal(result, np.full([batch, 2], 2))
    with pytest.raises(Invalid, match="signature pairs"):
        loaded.signatures["pairs"](x=tf.ones([1, 3]))
    with pytest.raises(Invalid, match="signature add"):
        loaded.serve(tf.ones([2]), tf.ones([1]))


def test_a_stored_lambda_sees_a_later_branch_under_autograph():
    unseen = operator.methodcaller("__abs__")

    @mf.model
    def late(x: Float32[2], flag: bool):
        v = unseen(x)
        doubled = lambda: v * 2  # noqa: E731
        if flag:
            v = -x
        v = doubled()
        return v

    assert late([1.0, 2.0], True).numpy().tolist() == [-2.0, -4.0]
    assert late([1.0, 2.0], False).numpy().tolist() == [2.0, 4.0]
