"""What goes into a call and what comes out."""

import collections
import dataclasses
from typing import Annotated, NamedTuple

import numpy as np
import pytest
import tensorflow as tf

import mathflow as mf
from mathflow import Float, Float16, Float32, Int, Int32, String, Tensor, UInt8

B, D, H, N, T = mf.dims("B D H N T")


@mf.model
def affine(x: Float32[B, D], w: Float32[D, N], shift: Float32[()] = 0.0) -> Float32[B, N]:
    return x @ w + shift


@mf.model
def subtract(a: Float32[N], b: Float32[N]):
    return a - b


@mf.model
def split_heads(x: Float32[B, D], heads: Annotated[int, H]):
    return tf.reshape(x, [x.shape[0], heads, x.shape[1] // heads])


@mf.model
def keep(byte: UInt8[N] = (), half: Float16[N] = (), index: Int32[N] = ()):
    return byte, half, index


class State(NamedTuple):
    mean: Float32[D]
    count: Int32[()]


@dataclasses.dataclass(frozen=True)
class Batch:
    images: Float32[B, D]
    labels: Int32[B]


def same(found, expected):
    assert isinstance(found, tf.Tensor)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("form", [tf.constant, tf.Variable, np.array, list, tuple])
def test_every_form_of_argument_by_position_and_keyword(form):
    x, w = form([[1.0, 2.0]]), form([[3.0], [4.0]])
    for _ in range(2):
        same(affine(x, w), [[11]])
        same(affine(w=w, x=x, shift=1), [[12]])
        same(affine(x, w, 2.5), [[13.5]])
    assert affine(x, w).dtype == tf.float32


def test_keywords_out_of_order_are_not_swapped():
    one, two = tf.ones([1]), tf.constant([2.0])
    same(subtract(b=one, a=one), [0])
    same(subtract(b=one, a=two), [1])
    same(subtract(a=one, b=one), [0])
    same(subtract(a=one, b=two), [-1])


def test_shapes_and_arrays_of_objects_count_as_lists():
    same(subtract(tf.TensorShape([3, 4]), np.array([1, 2.0], object)), [2, 2])


def test_a_list_may_hold_tensors():
    same(subtract([tf.constant(3.0), 1], [1, 1]), [2, 0])


def test_variables_pass_by_reference_even_twice():
    @mf.model
    def bump(a: Float32[N], b: Float32[N]):
        a.assign_add(tf.ones_like(a))
        return b + 0.0

    u, v = tf.Variable([0.0]), tf.Variable([10.0])
    results = [bump(*pair).numpy()[0] for pair in [(u, v), (u, u), (u, v), (u, u), (v, u), (v, v)]]
    assert results == [10, 2, 10, 4, 4, 12]


def test_a_variable_of_no_fixed_size_is_checked_at_each_run():
    v = tf.Variable([1.0, 2.0], shape=[None])
    same(subtract(v, tf.ones([2])), [0, 1])
    v.assign([1.0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="subtract"):
        subtract(v, tf.ones([2]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([256], [0], [0]), "`byte` holds 256, which overflows uint8"),
        ((np.array([-1]), [0], [0]), "`byte` holds -1"),
        (([0], [1e6], [0]), "`half` holds 1000000.0, which overflows float16"),
        (([0], [0], [2**31]), "`index` holds 2147483648"),
        (([0], [0], [2**80]), "`index`"),
        (([0], [0], [1.0]), "`index`.*cannot hold float"),
        (([0], [0], np.array([1.0])), "`index`.*cannot hold float"),
        (([0], [0], tf.constant([1], tf.int64)), r"`index`.*Int64\[1\]"),
        (([0], [1j], [0]), "`half`"),
        (([0], ["a"], [0]), "`half`"),
        (([0], [None], [0]), "`half`"),
        (([0], np.array([None]), [0]), "`half`"),
        (([0], None, [0]), "`half`"),
        (([0], {"a": 1}, [0]), "`half`"),
        (([0], object(), [0]), "`half`"),
        (([0], [[1], [1, 2]], [0]), "`half`"),
    ],
)
def test_no_number_is_lost_in_conversion(arguments, message):
    assert [t.dtype for t in keep([255], [1], [-(2**31)])] == [tf.uint8, tf.float16, tf.int32]
    with pytest.raises(mf.ShapeError, match=message):
        keep(*arguments)


def test_empty_lists_take_the_annotated_dtype():
    assert [t.dtype for t in keep()] == [tf.uint8, tf.float16, tf.int32]


def test_generic_dtypes_follow_the_tensors():
    @mf.model
    def pick(a: Float[N], b: Float[N], at: Int[T]):
        return tf.gather(a + b, at), at

    assert [t.dtype for t in pick([1], [2.0], [])] == [tf.float32, tf.int32]
    wide, at = pick([0.1], tf.zeros([1], tf.float64), np.array([0]))
    assert (wide.numpy()[0], at.dtype) == (0.1, tf.int64)
    with pytest.raises(mf.ShapeError, match="`b`"):
        pick(tf.ones([1]), tf.ones([1], tf.float64), [0])


def test_strings_and_any_dtype():
    @mf.model
    def echo(text: String[N], other: Tensor[()]):
        return text, other

    text, other = echo([b"a\0", "é"], True)
    assert (list(text.numpy()), other.dtype) == ([b"a\0", "é".encode()], tf.bool)
    assert [echo(["a"], n)[1].dtype for n in (1, 2**40, 0.5)] == [tf.int32, tf.int64, tf.float32]


def test_python_floats_keep_their_sign():
    @mf.model
    def divide(x: Float32[()], by: float):
        return x / by

    assert [divide(1, by).numpy() for by in (0.0, -0.0)] == [np.inf, -np.inf]


def test_a_bad_call_names_argument_and_size_before_any_op_runs():
    calls = tf.Variable(0)

    @mf.model
    def counted(x: Float32[B, D], w: Float32[D, 2]):
        calls.assign_add(1)
        return x @ w

    for batch in (1, 2, 3):
        counted(tf.ones([batch, 3]), tf.ones([3, 2]))
    with pytest.raises(mf.ShapeError, match=r"`w`.*axis 0 has size 4, but D is 3") as caught:
        counted(tf.ones([1, 3]), tf.ones([4, 2]))
    assert caught.value.diagnostics[0].code == "tensor-shape"
    assert calls.numpy() == 3


def test_requirements_are_enforced_on_entry():
    assert split_heads(tf.ones([1, 6]), 3).shape == [1, 3, 2]
    assert split_heads(tf.ones([1, 6]), np.int64(2)).shape == [1, 2, 3]
    with pytest.raises(mf.ShapeError, match=r"requires .*D is 7"):
        split_heads(tf.ones([1, 7]), 3)


def test_wrong_arguments_are_type_errors():
    with pytest.raises(TypeError, match=r"subtract\(\) missing .*'b'"):
        subtract([1.0])
    with pytest.raises(TypeError, match="'c'"):
        subtract([1.0], [1.0], c=1)


def test_records_in_and_out():
    @mf.model
    def update(state: State, batch: Batch) -> tuple[State, Batch]:
        mean = state.mean + tf.reduce_mean(batch.images, 0)
        return State(mean, state.count + 1), Batch(batch.images - mean, batch.labels)

    for count in range(2):
        state, batch = update(State([1, 1], count), Batch(np.ones([3, 2]), [0, 1, 2]))
        assert (type(state), type(batch)) == (State, Batch)
        same(state.count, count + 1)
        same(batch.images, -np.ones([3, 2]))
    with pytest.raises(mf.ShapeError, match=r"`batch\.labels`"):
        update(State([1, 1], 0), Batch(np.ones([3, 2]), [0]))
    with pytest.raises(mf.ShapeError, match=r"`state\.count` holds"):
        update(State([1, 1], 2**40), Batch(np.ones([1, 2]), [0]))


def test_attributes_that_are_not_fields_are_fed_too():
    @dataclasses.dataclass
    class Scaled:
        seed: dataclasses.InitVar[float]

        def __post_init__(self, seed):
            self.factor = tf.constant(seed)

    @mf.model
    def scale(x: Float32[()], by):
        return x * by.factor

    assert [scale(1, Scaled(seed)).numpy() for seed in (2.0, 3.0)] == [2, 3]


def test_containers_in_and_out():
    @mf.model
    def mix(rows: list[Float32[N]], named: dict[str, Float32[N]], extra: Float32[N] | None = None):
        total = tf.add_n(rows) + named["bias"]
        if extra is not None:
            total += extra
        return {"z": [total, None], "a": (len(rows), -total)}

    for _ in range(2):
        result = mix([[1], np.array([2.0])], collections.OrderedDict(bias=[3]))
        assert list(result) == ["z", "a"]
        assert (type(result["z"]), type(result["a"]), result["z"][1]) == (list, tuple, None)
        same(result["z"][0], [6])
        same(result["a"][0], 2)
        result["z"].clear()
    same(mix([[1]], {"bias": [3]}, [10])["a"][1], [-14])
    with pytest.raises(mf.ShapeError, match=r"`rows\[1\]`"):
        mix([[1], [1, 2]], {"bias": [3]})


def test_variadic_parameters():
    @mf.model
    def total(first: Float32[N], /, *rest: Float32[N], scale: float = 1.0, **named: Float32[N]):
        for term in rest:
            first += term
        for term in named.values():
            first -= term
        return first * scale

    one, two = tf.ones([1]), tf.constant([2.0])
    for _ in range(2):
        same(total(one), [1])
        same(total(one, two, [3], scale=2.0, first=[1], other=two), [6])
    with pytest.raises(mf.ShapeError, match="other"):
        total(one, other=[1, 2])


def test_nothing_in_and_nothing_out():
    steps = tf.Variable(0)

    @mf.model
    def step():
        steps.assign_add(1)

    assert [step(), step(), step(), steps.numpy()] == [None, None, None, 3]


def test_a_returned_variable_is_a_snapshot():
    v = tf.Variable(1.0)

    @mf.model
    def read():
        return v

    before = [read(), read()]
    v.assign(2.0)
    assert [t.numpy() for t in (*before, read())] == [1, 1, 2]


def test_ragged_and_sparse_tensors_pass_through():
    @mf.model
    def double(x):
        return x * 2

    for _ in range(2):
        assert double(tf.ragged.constant([[1], [2, 3]])).to_list() == [[2], [4, 6]]
        same(double(tf.sparse.from_dense([0, 1])).values, [2])
