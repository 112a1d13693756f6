"""`@mf.extern`: a signature that is trusted while checking and verified while running."""

from typing import Annotated, NamedTuple

import numpy as np
import pytest
import tensorflow as tf

import mathflow as mf
from mathflow import Float32, Int32

K, N = mf.dims("K N")


@mf.extern
def positives(x: Float32[N]) -> Float32[N]:
    """Keeps its word only if all are positive."""
    return tf.boolean_mask(x, x > 0)


@mf.extern
def repeat(x: Float32[N], times: Annotated[int, K]) -> tuple[Float32[K * N], Int32[()]]:
    return np.tile(x, min(times, 3)), times


@mf.model
def doubled(x: Float32[N]) -> Float32[N]:
    return 2 * positives(x)


def test_arguments_and_results_are_converted():
    values, times = repeat([1, 2], times=2)
    assert (values.numpy().tolist(), times.dtype) == ([1, 2, 1, 2], tf.int32)


def test_arguments_are_verified_before_the_body_runs():
    with pytest.raises(mf.ShapeError, match="argument `x` of `positives`"):
        positives([[1.0]])


def test_results_are_verified_eagerly():
    with pytest.raises(mf.ShapeError, match=r"result of `positives`.*size 1, but N is 2"):
        positives([1.0, -1.0])
    with pytest.raises(mf.ShapeError, match=r"result\[0\] of `repeat`"):
        repeat([1.0], 4)


def test_a_result_of_the_wrong_dtype_is_refused_while_tracing():
    @mf.extern
    def rounded(x: Float32[N]) -> Int32[N]:
        return tf.round(x)

    with pytest.raises(mf.ShapeError, match="result of `rounded`"):
        tf.function(rounded).get_concrete_function(tf.TensorSpec([None]))


def test_results_are_verified_in_a_graph():
    for size in (1, 2, 3):
        assert doubled(tf.ones([size])).numpy().tolist() == [2] * size
        with pytest.raises(tf.errors.InvalidArgumentError):
            doubled(-tf.ones([size]))


def test_a_result_of_unknown_rank_gets_its_annotated_shape():
    @mf.extern
    def sort(x: Float32[3]) -> Float32[3]:
        return tf.numpy_function(np.unique, [x], tf.float32)

    traced = tf.function(sort).get_concrete_function(tf.TensorSpec([3]))
    assert traced.output_shapes == [3]
    assert traced(tf.constant([3.0, 1.0, 2.0])).numpy().tolist() == [1, 2, 3]
    with pytest.raises(tf.errors.InvalidArgumentError):
        traced(tf.ones([3]))


def test_the_body_gets_the_callers_own_objects():
    class Log:
        @mf.extern
        def note(self, x: Float32[N], seen: list[Float32[N]], notes, total: Float32[N]):
            seen.append(x)
            notes["last"] = self
            total.assign_add(x)
            return notes

    log, seen, notes, total = Log(), [], {}, tf.Variable([1.0])
    assert log.note([2], seen, notes, total) is notes
    assert (len(seen), notes, total.numpy()) == (1, {"last": log}, [3])


def test_a_malformed_field_of_a_parameter_is_refused():
    class Malformed(NamedTuple):
        y: "Float32[2.5]"

    @mf.extern
    def first(pair: Malformed):
        return pair.y

    with pytest.raises(mf.ShapeError, match=r"2\.5 cannot be a size"):
        first(Malformed(tf.ones([2])))
