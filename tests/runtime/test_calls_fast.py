"""The fast path, threads, memory and `jit="auto"`."""

import gc
import itertools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import mathflow as mf
from mathflow import Float32, Int32
from mathflow.runtime import compiling, direct, plans, traces

B, N = mf.dims("B N")


def traced(function, *inputs):
    trace = traces.Trace("test", function, traces.shapes_of(inputs), jit=False)
    trace.finish(list(inputs))
    return trace


def test_the_fast_path_is_open_only_where_nothing_watches():
    x, inside = tf.ones([1]), []
    assert direct.is_open()
    assert direct.Executor.of(traced(tf.tanh, x).concrete, [x])
    strategy = tf.distribute.OneDeviceStrategy("/cpu:0")
    for watcher in (tf.GradientTape(), tf.autodiff.ForwardAccumulator(x, x), strategy.scope()):
        with watcher:
            inside.append(direct.is_open())
    tf.function(lambda: inside.append(direct.is_open()), autograph=False)()
    assert inside == [False] * 4


def test_calls_work_without_private_apis(monkeypatch):
    monkeypatch.setattr(direct, "AVAILABLE", False)

    @mf.model(jit="auto")
    def total(x: Float32[N], v: Float32[()]):
        return tf.reduce_sum(x) + v

    v = tf.Variable(1.0)
    assert [total(tf.ones([n]), v).numpy() for n in (1, 1, 2, 3)] == [2, 2, 3, 4]


def test_a_failing_op_keeps_its_error_and_the_users_line():
    @mf.model
    def lookup(table: Float32[N], at: Int32[B]):
        return tf.gather(table, at)

    table = tf.ones([2])
    lookup(table, tf.constant([1]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"test_calls_fast.py.*in lookup"):
        lookup(table, tf.constant([2]))


@pytest.mark.parametrize("jit", [False, "auto"])
def test_many_threads_share_a_model(jit, capsys):
    @mf.model(jit=jit)
    def total(x: Float32[N]):
        print("traced")
        return tf.reduce_sum(x)

    sizes = [3 if n % 2 else n % 300 for n in range(800)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda n: total(tf.ones([n])).numpy(), sizes)) == sizes
    assert capsys.readouterr().out.count("traced") == 2


def test_memory_stays_flat_over_calls_and_shapes():
    @mf.model
    def total(x: Float32[B, N]):
        return tf.reduce_sum(x)

    def held_after(batches):
        for shape in itertools.product(batches, range(50)):
            x = tf.constant(np.ones(shape, np.float32))
            total(x), total(x)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    total([[1]]), total([[1, 2], [3, 4]])
    tracemalloc.start()
    try:
        full = held_after(range(10))
        assert held_after(range(10, 30)) - full < 50_000
    finally:
        tracemalloc.stop()


def test_a_relaxed_trace_admits_exactly_the_sizes_that_the_signature_does():
    @mf.model
    def mix(x: Float32[B + 1, 2 * N], y: Float32[N]):
        assert y.shape[0] % 2 == 0
        return tf.reduce_sum(x) + y[1]

    def admits(rows, columns, length):
        try:
            return mix(np.ones([rows, columns]), tf.zeros([length])).numpy() == rows * columns
        except mf.ShapeError:
            return False

    assert admits(1, 4, 2) and admits(2, 8, 4)
    for rows, columns, length in itertools.product(range(3), range(13), range(7)):
        meets = rows >= 1 and columns == 2 * length and length in (2, 4, 6)
        assert admits(rows, columns, length) == meets, (rows, columns, length)


def test_old_traces_make_way(monkeypatch, capsys):
    monkeypatch.setattr(plans, "_MOST_FAMILIES", 2)

    @mf.model
    def scale(x: Float32[()], by: int):
        print("traced")
        return x * by

    x = tf.constant(1.0)
    assert [scale(x, by).numpy() for by in (1, 2, 3, 3, 1)] == [1, 2, 3, 3, 1]
    assert capsys.readouterr().out.count("traced") == 4


def test_auto_runs_each_call_once(capsys):
    calls = tf.Variable(0.0)

    @mf.model(jit="auto")
    def count(x: Float32[2], v: Float32[()]):
        print("traced")
        v.assign_add(1.0)
        return {"sum": x + calls.assign_add(1.0)}

    v = tf.Variable(0.0)
    assert [count(tf.zeros([2]), v)["sum"].numpy()[0] for _ in range(30)] == list(range(1, 31))
    assert (v.numpy(), capsys.readouterr().out) == (30, "traced\n")


@pytest.mark.parametrize(
    ("function", "compiles"),
    [
        (lambda x, i: tf.nn.softmax(x @ tf.transpose(x))[0] / 2, True),
        (lambda x, i: tf.reshape(x, [tf.shape(x)[0] // 2, -1]), True),
        (lambda x, i: tf.gather(x, [1, 0]), True),
        (lambda x, i: tf.function(tf.tanh)(x), True),
        (lambda x, i: x + tf.random.normal([2]), False),
        (lambda x, i: tf.function(lambda: tf.random.normal([2]))(), False),
        (lambda x, i: tf.gather(x, i), False),
        (lambda x, i: x[i], False),
        (lambda x, i: tf.zeros([i]), False),
        (lambda x, i: 1 // i, False),
        (lambda x, i: tf.cast(x, tf.int32), False),
        (lambda x, i: tf.linalg.inv(x), False),
        (lambda x, i: tf.debugging.check_numerics(x, "x"), False),
        (lambda x, i: tf.debugging.assert_positive(x), False),
        (lambda x, i: tf.print(x), False),
    ],
)
def test_auto_compiles_only_what_xla_leaves_unchanged(function, compiles):
    assert compiling.keeps_behaviour(traced(function, tf.eye(2), tf.constant(1))) is compiles


def test_auto_falls_back_where_xla_cannot_compile():
    calls, text = tf.Variable(0.0), tf.constant("a")
    graph = traced(lambda text: (text + text, calls.assign_add(1.0) + 0), text)
    race = compiling.Race(graph)
    assert compiling.keeps_behaviour(graph)
    assert [race([text], fast=True)[1].numpy() for _ in range(8)] == list(range(1, 9))
    assert race.winner is graph
