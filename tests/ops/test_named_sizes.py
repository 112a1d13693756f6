"""What the ops on shapes do with named sizes, which a comparison on numbers cannot show."""

from dataclasses import replace

import pytest

from mathflow.ops.literals import Repeated
from mathflow.ops.values import Problem, Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Batch, Reduction, Tensor
from tests.ops.symbolic import B, Body, D, H, T, floats


@pytest.fixture
def tf():
    return Body()


@pytest.mark.parametrize("leading", [(B, T), (Batch(declared=True),)])
def test_sizes_travel_through_shape_and_concat_into_reshape(tf, leading):
    x = floats(*leading, D)
    target = tf.concat([tf.index(tf.shape(x), slice(-1)), [H, D // H]], 0)
    assert tf.reshape(x, target).shape == (*leading, H, D // H)
    assert tf.requirements == ["D % H == 0"]


def test_sizes_travel_through_the_ops_that_rearrange_them(tf):
    sizes = tf.shape(floats(B, T, D))
    b, _, d = tf.unstack(sizes)
    assert tf.zeros(tf.stack([d, b, 2])).shape == (D, B, 2)
    assert tf.zeros(tf.reverse(sizes, [0])).shape == (D, T, B)
    assert tf.zeros(tf.gather(sizes, tf.range(1, 3))).shape == (T, D)
    assert tf.zeros(tf.split(sizes, [1, -1])[1]).shape == (T, D)
    assert tf.zeros(tf.slice(sizes, [1], [1])).shape == (T,)
    assert tf.zeros(tf.fill([2], tf.size(floats(B, T)))).shape == (B * T, B * T)
    assert tf.pad(floats(T), tf.reshape(tf.stack([0, b]), [1, 2])).shape == (T + B,)


def test_a_size_that_is_not_known_leaves_its_neighbours_known(tf):
    first, second = tf.zeros(tf.stack([Tensor.of(dtypes.INT32), D])).shape
    assert first.flexible
    assert second == D


def test_reshape_gives_a_lost_value_its_shape_back(tf):
    assert tf.reshape(Unknown(), [B, 4]).shape == (B, 4)


def test_reshape_flattens_a_batch_and_restores_it(tf):
    x = floats(Batch(declared=True), D)
    assert tf.reshape(tf.reshape(x, [-1, D]), tf.shape(x)) == x
    assert not tf.requirements


def test_reshape_shows_the_clash_without_the_shared_sizes(tf):
    with pytest.raises(Problem, match="784 and 700 differ, leaving out the shared B"):
        tf.reshape(floats(B, 28, 28), [B, 700])


def test_a_plain_int_in_a_reshape_may_be_minus_one(tf):
    n = Size.fresh("n", signed=True)
    assert tf.reshape(floats(B, 8), [n, 4]).shape == (2 * B, 4)
    (requirement,) = tf.solver.requirements
    allowed = [k for k in range(-2, 9) if requirement.condition.holds({n.atom: k, B.atom: 3})]
    assert allowed == [-1, 6]


def test_a_plain_int_that_divides_a_size_is_a_size(tf):
    heads = Size.fresh("heads", signed=True)
    assert tf.reshape(floats(B, D), [B, heads, D // heads]).shape == (B, heads, D // heads)
    assert "D % heads == 0" in tf.requirements


@pytest.mark.parametrize(
    "add_axis",
    [
        lambda tf, x: tf.index(x, ..., None),
        lambda tf, x: tf.expand_dims(x, -1),
        lambda tf, x: tf.reshape(x, [-1, 1]),
    ],
)
def test_an_axis_that_the_user_builds_is_deliberate(tf, add_axis):
    reduced = replace(floats(B), reduction=Reduction((B, B), (0,)))
    assert add_axis(tf, reduced).shape[-1].origin.deliberate
    assert reduced.reduction.realigned


def test_tile_turns_a_loose_unit_into_the_multiple_itself(tf):
    rows, _ = tf.tile(floats(Size.of(1).loosened(), D), [B, 1]).shape
    assert rows == B
    assert not rows.flexible


def test_lists_of_symbolic_length_join_and_come_apart(tf):
    steps = Repeated(floats(B, D), T)
    assert tf.stack(steps, axis=1).shape == (B, T, D)
    assert tf.concat(steps, -1).shape == (B, D * T)
    assert tf.unstack(floats(B, T, D), axis=1) == steps
    assert tf.split(floats(B, T * D), T, axis=1) == steps


def test_a_named_size_is_never_taken_for_one(tf):
    with pytest.raises(Problem, match="B is neither 1 nor T"):
        tf.broadcast_to(floats(B, D), [T, D])
    with pytest.raises(Problem, match="axis 0 has size B, not 1"):
        tf.squeeze(floats(B, D), 0)


def test_squeeze_with_no_axis_is_suspicious_only_on_named_sizes(tf):
    assert tf.squeeze(floats(3, 1)).shape == (3,)
    assert not tf.warnings
    assert tf.squeeze(floats(B, 1)).shape == (B,)
    assert [warning.fix for warning in tf.warnings] == ["name the axes to drop: `axis=1`"]


def test_tensordot_on_crossed_axes_is_suspicious(tf):
    assert tf.tensordot(floats(B, T, D), floats(D, T), 2).shape == (B,)
    assert "products are equal" in tf.warnings[0].message


def test_where_warns_of_a_column_against_a_row(tf):
    assert tf.where(Tensor.of(dtypes.BOOL, [B]), floats(B, 1), 0.0).shape == (B, B)
    assert len(tf.warnings) == 1


def test_normalizing_an_axis_of_one_is_suspicious(tf):
    tf.apply("tf.linalg.normalize", floats(B, 1), axis=-1)
    assert "size 1" in tf.warnings[0].message


def test_lists_for_constants_and_paddings_keep_their_python_meaning(tf):
    tf.constant([1, 2])
    assert not tf.last_call.tensor_slots
    tf.pad(floats(B), [[1, 1]])
    assert tf.last_call.tensor_slots == {"tensor"}


def test_an_array_converts_to_any_dtype(tf):
    array = replace(Tensor.of(dtypes.FLOAT64, [2]), form="numpy")
    assert tf.constant(array, dtypes.INT32) == Tensor.of(dtypes.INT32, [2])


@pytest.mark.parametrize(
    ("first", "second", "admitted"), [(1, 3, True), (1, -1, True), (1, 2, False)]
)
def test_a_plain_int_among_the_parts_of_a_split_may_be_minus_one(tf, first, second, admitted):
    m, n = Size.fresh("m", signed=True), Size.fresh("n", signed=True)
    parts = tf.split(floats(B, 4), [m, n], 1)
    values = {m.atom: first, n.atom: second}
    assert all(r.condition.holds(values) for r in tf.solver.requirements) == admitted
    assert parts[1].shape[1] != n


def test_the_one_part_of_a_split_that_may_be_minus_one_is_the_rest(tf):
    assert tf.split(floats(B, D), [2, Size.fresh("n", signed=True)], 1)[1].shape == (B, D - 2)
    assert tf.requirements == ["D >= 2", "n + 2 == D or n == -1"]


def test_one_count_that_was_sliced_off_repeats_every_element(tf):
    first = tf.index(Tensor.of(dtypes.INT32, [B]), slice(1))
    assert tf.repeat(floats(B, D), first, 1).shape[0] == B
    assert tf.requirements == ["B >= 1"]


def test_a_range_of_large_floats_is_rounded_as_the_kernel_rounds_it(tf):
    assert tf.range(0, 1e30, 1e29).shape == (10,)
