"""`jit="auto"`: what is compiled, and that the copy acts as the graph does."""

import numpy as np
import pytest
import tensorflow as tf

import mathflow as mf
from mathflow import Float32, Int32
from mathflow.runtime import traces
from mathflow.runtime.auto import compiling
from mathflow.runtime.auto.racing import Race

B = mf.Dim("B")


def traced(function, inputs, shapes=None):
    trace = traces.Trace("test", function, shapes or traces.shapes_of(inputs), jit=False)
    trace.finish(inputs)
    return trace


def compiled_ops(trace):
    library = trace.concrete.graph.as_graph_def().library.function
    return {n.op for f in library if f.attr["_XlaMustCompile"].b for n in f.node_def}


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
    ("op", "function"),
    [
        ("MatMul", lambda x, i: tf.nn.softmax(x @ tf.transpose(x))[0] / 2),
        ("Reshape", lambda x, i: tf.reshape(x, [tf.shape(x)[0] // 2, -1])),
        ("GatherV2", lambda x, i: tf.gather(x, [1, 0])),
        ("Pow", lambda x, i: x ** tf.cast(i, tf.float32)),
    ],
)
def test_what_xla_leaves_unchanged_is_compiled(op, function):
    inputs = [tf.eye(2), tf.constant(1)]
    graph = traced(function, inputs, ((None, 2), ()))
    copy = compiling.compiled(graph, inputs)
    assert op in compiled_ops(copy)
    np.testing.assert_allclose(copy(inputs, fast=True), graph(inputs), 1e-6)


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("GatherV2", lambda x, i: tf.gather(x, i)),
        ("StridedSlice", lambda x, i: x[i]),
        ("Fill", lambda x, i: tf.zeros([i])),
        ("Where", lambda x, i: tf.boolean_mask(x, x > 1)),
        ("FloorDiv", lambda x, i: tf.cast(3 // i, tf.float32)),
        ("Cast", lambda x, i: tf.gather([1.0, 2.0, 3.0], tf.cast(x, tf.int32))),
        ("MatrixInverse", lambda x, i: tf.linalg.inv(x)),
        ("CheckNumerics", lambda x, i: tf.debugging.check_numerics(x, "x")),
        ("AsString", lambda x, i: tf.strings.to_number(tf.strings.as_string(x))),
        ("StatelessIf", lambda x, i: tf.cond(i > 0, lambda: tf.sin(x), lambda: x)),
        ("StatelessWhile", lambda x, i: tf.scan(lambda total, row: total + row, x)),
        ("StatelessRandomUniformV2", lambda x, i: tf.random.stateless_uniform([2], [i, 0])),
    ],
)
def test_what_xla_would_change_stays_between_the_stages(op, function):
    inputs = [tf.eye(2), tf.constant(1)]
    graph = traced(lambda x, i: tf.tanh(function(tf.exp(x), i)), inputs)
    copy = compiling.compiled(graph, inputs)
    assert op in {node.op for node in copy.nodes()} - compiled_ops(copy)
    assert "Exp" in compiled_ops(copy) or op in ("Fill", "FloorDiv", "StatelessRandomUniformV2")
    np.testing.assert_allclose(copy(inputs, fast=True), graph(inputs), 1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.tanh(x + tf.random.normal([2])),
        lambda x: tf.tanh(tf.function(lambda: tf.random.normal([2]))()),
        lambda x: tf.linalg.inv(x),
    ],
)
def test_nothing_is_compiled_beside_a_random_op_or_where_nothing_would_gain(function):
    inputs = [tf.eye(2)]
    assert compiling.compiled(traced(function, inputs), inputs) is None


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.maximum(x, tf.transpose(x)),
        lambda x: tf.minimum(0.5, x),
        lambda x: tf.clip_by_value(x, -1, 1) + tf.nn.relu(x) + tf.nn.relu6(x),
        lambda x: tf.reduce_max(x, 0),
        lambda x: tf.nn.max_pool2d(x[:, :, None, None], [2, 1], 1, "SAME"),
        lambda x: tf.nn.softmax_cross_entropy_with_logits([[0.0, 1.0, 0.0]] * 3, x),
        lambda x: tf.reduce_mean(tf.cast(x > 0, tf.int32)[:0], 0),
        lambda x: (tf.cast(x > 0, tf.int32) * 7) ** 70,
        lambda x: tf.reduce_mean(tf.tile(tf.cast(x[2] * 100, tf.float16), [2000])),
        lambda x: tf.cast(tf.cast(x[2], tf.complex64) * 1j, tf.bool),
    ],
)
def test_odd_values_come_out_as_in_the_graph(function):
    inputs = [tf.constant([[-np.inf, 1, -np.inf], [np.nan, 2, 3], [1, 2, 3]])]
    graph = traced(lambda x: function(x * 2), inputs)
    copy = compiling.compiled(graph, inputs)
    np.testing.assert_array_equal(copy(inputs, fast=True), graph(inputs))


def test_a_call_that_fails_keeps_failing():
    def pick(x):
        return tf.gather(tf.sin(x), [0, 9])

    race = Race(traced(pick, [tf.ones([10])], ((None,),)))
    for _ in range(8):
        with pytest.raises(tf.errors.InvalidArgumentError, match="not in"):
            race([tf.ones([4])], fast=True)


def test_effects_keep_their_order_across_stages(capfd):
    def run(compile_it):
        table, total = tf.Variable(tf.eye(3)), tf.Variable(tf.ones([3]))
        seen = tf.Variable(tf.zeros([3]))

        def step(at):
            total.assign(total * 2)
            row = tf.gather(table, at) + total
            tf.print(row)
            table.assign_add(tf.ones([3, 3]) * row)
            seen.assign_add(tf.gather(table, at))
            table.scatter_nd_update([[at]], [seen * 3])
            return {"row": row, "sum": tf.reduce_sum(table) + total.assign_sub(seen)}

        inputs = [tf.constant(1)]
        graph = traced(step, inputs)
        call = compiling.compiled(graph, inputs) if compile_it else graph
        results = [call(inputs, fast=True) for _ in range(3)]
        values = tf.nest.flatten([results, table, total, seen])
        return [value.numpy().tolist() for value in values], capfd.readouterr().err.count("]\n")

    assert run(compile_it=True) == run(compile_it=False)


def test_a_variable_that_may_be_passed_and_captured_is_compiled_only_while_it_is_read():
    captured, inputs = tf.Variable(1.0), [tf.Variable(2.0)]
    reads = traced(lambda passed: tf.exp(passed * captured), inputs)
    writes = traced(lambda passed: tf.exp(passed.assign_add(1.0) * captured), inputs)
    assert "Exp" in compiled_ops(compiling.compiled(reads, inputs))
    assert compiling.compiled(writes, inputs) is None


def test_a_failed_assertion_stops_what_waits_for_it():
    count = tf.Variable(0.0)

    def step(x):
        with tf.control_dependencies([tf.debugging.Assert(tf.exp(x) > 1, [x])]):
            return count.assign_add(1.0) * x

    copy = compiling.compiled(traced(step, [tf.constant(1.0)]), [tf.constant(1.0)])
    assert copy([tf.constant(2.0)], fast=True) == 2
    with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
        copy([tf.constant(-1.0)], fast=True)
    assert count.numpy() == 1


def test_training_gives_the_same_weights_and_still_refuses_a_bad_index():
    def trainer(jit):
        table = tf.Variable(tf.reshape(tf.range(12.0), [4, 3]) / 12)
        head = tf.Variable(tf.reshape(tf.sin(tf.range(6.0)), [3, 2]))

        @mf.model(jit=jit)
        def step(words: Int32[B], labels: Int32[B]):
            with tf.GradientTape() as tape:
                logits = tf.tanh(tf.gather(table, words)) @ head
                loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
            for weight, slope in zip(
                [table, head], tape.gradient(loss, [table, head]), strict=True
            ):
                weight.assign_sub(0.1 * tf.convert_to_tensor(slope))
            return tf.reduce_mean(loss)

        return step, table

    (auto, own), (plain, expected) = trainer("auto"), trainer(False)
    for size in [2] + [3] * 11:
        batch = tf.range(size), tf.range(size) % 2
        np.testing.assert_allclose(auto(*batch), plain(*batch), 1e-5)
    np.testing.assert_allclose(own, expected, 1e-5, 1e-6)
    # The race is at a lap that is XLA's.
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)test_auto.py.*in step.*not in"):
        auto(tf.constant([0, 1, 4]), batch[1])
