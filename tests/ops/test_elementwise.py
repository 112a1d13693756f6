"""Symbolic elements, messages and unknown values in arithmetic and reductions."""

from dataclasses import replace

import pytest

from mathflow import diagnostics
from mathflow.ops.literals import Repeated
from mathflow.ops.values import Problem, Scalar, Unknown, UnknownResult
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size, maximum
from mathflow.shapes.tensor import Batch, Tensor
from tests.ops.symbolic import apply, checked, tensor
from tests.shapes.names import named

B, T, D = map(named, "BTD")


def holding(*elements, dtype="int32"):
    return tensor(len(elements), dtype=dtype).with_contents(elements)


def scalar(element):
    return tensor(dtype="int32").with_contents([element])


@pytest.mark.parametrize(
    ("name", "arguments", "elements"),
    [
        ("operator.mul", (scalar(B), 2), [2 * B]),
        ("operator.sub", (T, holding(1, B)), [T - 1, T - B]),
        ("operator.floordiv", (holding(T, D), [2, 4]), [T // 2, D // 4]),
        ("tf.math.floormod", (scalar(T), scalar(B)), [T % B]),
        ("operator.pow", (scalar(T), 2), [T * T]),
        ("operator.neg", (scalar(T),), [-T]),
        ("tf.maximum", (scalar(T), 1), [maximum(T, 1)]),
        ("tf.cast", (holding(B, T), dtypes.INT64), [B, T]),
        ("tf.stop_gradient", (holding(B, T),), [B, T]),
        ("tf.reduce_prod", (holding(T, D, 3),), [3 * T * D]),
        ("tf.reduce_sum", (holding(T, D), 0), [T + D]),
    ],
)
def test_sizes_keep_their_symbols(name, arguments, elements):
    assert list(apply(name, *arguments).contents) == elements


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("tf.cast", (scalar(B), dtypes.UINT8)),
        ("tf.cast", (scalar(B), dtypes.FLOAT32)),
        ("operator.truediv", (scalar(B), 2)),
        ("operator.add", (scalar(B), tensor(dtype="int32"))),
        ("operator.mul", (scalar(2**30), 4)),
        ("operator.floordiv", (scalar(B), Size.of(0).loosened())),
        ("tf.reduce_max", (holding(),)),
    ],
)
def test_elements_that_are_in_doubt_are_dropped(name, arguments):
    assert apply(name, *arguments).contents is None


def test_the_product_of_a_shape_counts_its_leading_axes():
    batch = Batch(declared=True)
    shape = tensor(batch.rank + 1, dtype="int32").with_contents([batch, D])
    assert apply("tf.reduce_prod", shape).contents == (batch.count * D,)
    assert apply("tf.reduce_sum", shape).contents is None
    assert apply("operator.mul", shape, 2).contents is None


def test_literals_meet_each_other():
    difference = replace(apply("operator.sub", [100], [50]), form="literal")
    assert apply("operator.mul", [2], difference).contents == (100,)
    result, call = checked("operator.add", difference, tensor("B", dtype="float64"))
    assert str(result) == "Float64[B]"
    assert call.lifts == {"x": dtypes.FLOAT64}


@pytest.mark.parametrize(
    ("name", "arguments", "message", "code"),
    [
        ("operator.add", (tensor("B", 3), tensor(4)), "cannot add [B, 3] and [4]: ", "shape"),
        ("operator.sub", (tensor(3), [1, 2]), "cannot subtract [2] from [3]: ", "shape"),
        ("operator.mul", (tensor("B"), tensor("T")), "cannot multiply [B] and [T] ", "shape"),
        ("operator.lt", (tensor(dtype="int32"), 0.5), "cannot compare [()] with 0.5: ", "dtype"),
        ("operator.mod", (tensor("B", dtype="int32"), 0), "divided by zero", "shape"),
        ("tf.reduce_sum", (tensor("B", 3), [1, -1]), "names an axis twice", "shape"),
    ],
)
def test_messages(name, arguments, message, code):
    with pytest.raises(Problem) as refusal:
        apply(name, *arguments)
    assert message in refusal.value.message
    assert refusal.value.code == getattr(diagnostics, code.upper())


def test_sizes_are_converted_to_the_dtype_that_they_meet():
    assert checked("operator.truediv", tensor("B"), B)[1].lifts == {"y": dtypes.FLOAT32}
    _, call = checked("tf.random.uniform", [], 0, B, dtypes.INT64)
    assert call.lifts == {"maxval": dtypes.INT64}


def test_dtype_variables():
    floats, integers = Tensor.of(dtypes.FLOAT, [B]), Tensor.of(dtypes.INT, [B])
    assert apply("operator.truediv", floats, 2) == floats
    assert apply("operator.truediv", integers, 2).dtype == dtypes.ANY
    with pytest.raises(Problem):
        apply("tf.sqrt", integers)


def test_unknown_settings_do_not_lose_the_type():
    x = tensor("B", 3)
    assert apply("operator.mul", Scalar("float"), x) == x
    assert apply("tf.clip_by_value", x, Unknown(), Scalar("float")) == x
    assert apply("tf.clip_by_norm", x, Unknown()) == x
    assert apply("tf.cumsum", x, Unknown()) == x
    assert apply("tf.random.normal", [B, 3], stddev=Scalar("float"), seed=Unknown()) == x
    with pytest.raises(UnknownResult):
        apply("operator.add", x, Unknown())


def test_lists_of_unknown_length():
    gradients = Repeated(tensor("B", 3), Size.fresh())
    assert apply("tf.add_n", gradients) == tensor("B", 3)
    assert apply("tf.clip_by_global_norm", gradients, 1.0) == (gradients, tensor())


def test_ensure_shape_restores_a_type_and_adds_requirements():
    assert str(apply("tf.ensure_shape", Unknown(), [None, 3])) == "Tensor[None, 3]"
    result, call = checked("tf.ensure_shape", tensor("B", "D"), [None, 3])
    assert str(result) == "Float32[B, 3]"
    assert list(map(str, call.solver.requirements)) == ["D == 3"]


def test_split_strings_are_ragged():
    words = apply("tf.strings.split", tensor("B", dtype="string"))
    assert (str(words), words.form) == ("String[B, None]", "ragged")
    assert apply("tf.strings.split", "a b").form == "tensor"
