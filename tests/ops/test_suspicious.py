"""Each warning, and the correct code that looks like what it warns of."""

import pytest
import tensorflow as tf

from mathflow import diagnostics
from mathflow.ops import suspicious
from mathflow.ops.values import Problem
from mathflow.shapes import dtypes
from mathflow.shapes.origin import Origin
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Batch
from tests.ops.symbolic import apply, checked, tensor
from tests.shapes.names import named

BUILT = Size.of(1).with_origin(Origin("`None`", deliberate=True))
ANY_AXES, LOST_AXES = Batch(declared=True), Batch()


def warnings(name, *args, **kwargs):
    return checked(name, *args, **kwargs)[1].warnings


def total(x, axis, **kwargs):
    return apply("tf.reduce_sum", x, axis, **kwargs)


def test_column_against_vector_says_how_to_write_both_forms():
    (warning,) = warnings("operator.sub", tensor("N", 1), tensor("N"))
    assert warning.code == diagnostics.SUSPICIOUS
    assert warning.message.startswith("[N, 1] against [N] stretches to [N, N]")
    assert "[..., 0]" in warning.fix
    assert "[..., None, :]" in warning.fix


@pytest.mark.parametrize("op", ["operator.mul", "operator.eq", "tf.math.squared_difference"])
@pytest.mark.parametrize(
    ("column", "vector"),
    [
        (["N", 1], ["N"]),
        ([4, 1], [4]),
        (["B", "N", 1], ["N"]),
        (["N", "N", 1], ["N", "N"]),
        (["N", Size.of(1).loosened()], ["N"]),
        ([ANY_AXES, 1], [ANY_AXES]),
    ],
)
def test_column_against_vector_warns_on_either_side(op, column, vector):
    assert len(warnings(op, tensor(*column), tensor(*vector))) == 1
    assert len(warnings(op, tensor(*vector), tensor(*column))) == 1


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (["N", BUILT], ["N"]),
        (["N", 1], ["M"]),
        (["N", 1], [1, "N"]),
        (["N", 1], ["N", "N"]),
        (["B", "N", 1], ["B", 1, "N"]),
        (["N", 1], [1]),
        ([1, 1], [1]),
        (["N", 1], []),
        ([Size.fresh(), 1], [Size.fresh()]),
        ([LOST_AXES, 1], [LOST_AXES]),
    ],
)
def test_other_broadcasts_are_quiet(a, b):
    assert warnings("operator.ge", tensor(*a), tensor(*b)) == []


def test_a_built_axis_stays_built_through_arithmetic():
    column = apply("operator.mul", apply("tf.exp", tensor("N", BUILT)), 2.0)
    assert warnings("operator.sub", column, tensor("N")) == []


def test_pairwise_distances_are_quiet():
    x = tensor("N", "D")
    column, row = total(x, 1, keepdims=True), total(x, 1)
    assert warnings("operator.add", column, row) == []
    assert warnings("operator.add", tensor("N", "N"), row) == []


def test_one_forgotten_keepdims_warns():
    x = tensor("N", "D")
    column, row = total(x, 1, keepdims=True), total(x, 1)
    assert warnings("operator.truediv", column, row)
    assert warnings("operator.add", column, tensor("N"))
    assert warnings("operator.add", tensor("N", 1), row)


@pytest.mark.parametrize(
    ("axes", "axis"),
    [(["N", "N"], 1), ([3, 3], -1), (["N", "N", "C"], 1), ([ANY_AXES, "D"], -1)],
)
def test_reduction_broadcast_along_another_axis_warns(axes, axis):
    x = tensor(*axes)
    (warning,) = warnings("operator.truediv", x, total(x, axis))
    assert "keepdims=True" in warning.fix


def test_a_reduction_is_remembered_through_elementwise_ops():
    x = tensor("N", "N")
    deviation = apply("tf.sqrt", apply("operator.add", 1e-5, total(x, 1)))
    ratio = apply("operator.truediv", deviation, total(x, 1))
    assert warnings("operator.sub", apply("tf.cast", ratio, dtypes.FLOAT32), x)


def test_reductions_that_line_up_are_quiet():
    x = tensor("N", "N")
    for reduced in total(x, 0), total(x, 1, keepdims=True), total(x, None):
        assert warnings("operator.sub", x, reduced) == []
    single = tensor(1, "N")
    assert warnings("operator.sub", single, total(single, 1)) == []


def test_a_reduction_that_was_given_an_axis_is_quiet():
    adjacency = tensor("N", "N")
    degrees = apply("tf.math.rsqrt", total(adjacency, 1))
    assert warnings("operator.mul", apply("tf.expand_dims", degrees, 1), adjacency) == []
    assert warnings("operator.mul", adjacency, degrees) == []


def test_a_reduction_is_quiet_against_a_transpose_or_an_identity_matrix():
    links = tensor("N", "N")
    outgoing = total(links, 1)
    assert warnings("operator.truediv", apply("tf.transpose", links), outgoing) == []
    for n in named("N"), *links.shape:
        assert warnings("operator.mul", apply("tf.eye", n), outgoing) == []
    assert warnings("operator.truediv", tensor("N", "N"), outgoing)


def test_giving_the_reduction_an_axis_afterwards_withdraws_the_warning():
    adjacency = tensor("N", "N")
    degrees = apply("tf.math.rsqrt", total(adjacency, 1))
    (warning,) = warnings("operator.mul", adjacency, degrees)
    assert not suspicious.withdrawn(warning)
    apply("tf.expand_dims", degrees, 1)
    assert suspicious.withdrawn(warning)


@pytest.mark.parametrize("op", ["tf.argmax", "tf.argmin"])
def test_position_along_an_axis_of_size_one(op):
    (warning,) = warnings(op, tensor("B", 1), axis=1)
    assert warning.message.startswith(f"{op.removeprefix('tf.')} over an axis of size 1")
    assert warnings(op, tensor("B", 1), axis=0) == []
    assert warnings(op, tensor("B", Size.of(1).loosened()), axis=1) == []


def test_numbers_times_a_mask():
    x, mask = tensor("N"), tensor("N", dtype="bool")
    for operands in (x, mask), (mask, x), (mask, 2.0):
        (warning,) = warnings("operator.mul", *operands)
        assert "tf.cast" in warning.fix
    assert warnings("operator.mul", mask, mask) == []
    assert warnings("operator.mul", x, True) == []


@pytest.mark.parametrize("op", ["operator.eq", "operator.ne"])
def test_comparing_shapes_that_cannot_broadcast_is_an_error(op):
    assert (tf.zeros([2, 3]) == tf.zeros([4])).shape == ()
    with pytest.raises(Problem, match=r"cannot compare \[2, 3\] with \[4\]") as refusal:
        apply(op, tensor(2, 3), tensor(4))
    assert refusal.value.code == diagnostics.SHAPE


def test_the_mean_of_integers_warns_as_it_has_no_fraction():
    assert tf.reduce_mean([0, 1, 1]).numpy() == 0
    (warning,) = warnings("tf.reduce_mean", tensor("N").with_dtype(dtypes.INT32))
    assert "loses its fraction" in warning.message
    assert not warnings("tf.reduce_mean", tensor("N"))
