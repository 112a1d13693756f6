"""Slices of named sizes, against Python's own slices."""

import itertools

import pytest

from mathflow.ops.slicing import slice_axes, slice_length
from mathflow.shapes.conditions import at_least
from mathflow.shapes.size import Size, maximum, minimum
from mathflow.shapes.solver import Solver
from mathflow.shapes.tensor import Batch
from tests.ops.symbolic import B, Body, D, T, floats


@pytest.mark.parametrize("step", [None, 2, 3, -1, -2])
def test_lengths_with_numbers_for_bounds_match_python(step):
    for start, stop in itertools.product([None, *range(-3, 4)], repeat=2):
        length = slice_length(Solver(), T, start, stop, step)
        for n in range(8):
            assert length.evaluate({T.atom: n}) == len(range(n)[start:stop:step]), (start, stop, n)


@pytest.mark.parametrize("step", [None, 2, -1])
def test_lengths_with_named_bounds_match_python_or_are_fresh(step):
    bounds, followed = [None, 1, -1, B, -B, -B - 1, T - 1, -T, T // 2, B + T], 0
    for start, stop in itertools.product(bounds, repeat=2):
        length = slice_length(Solver(), T, start, stop, step)
        if length.flexible:
            continue
        followed += 1
        for b, n in itertools.product(range(4), range(5)):
            values = {B.atom: b, T.atom: n}
            low, high = (x if x is None else Size.of(x).evaluate(values) for x in (start, stop))
            assert length.evaluate(values) == len(range(n)[low:high:step]), (start, stop, b, n)
    assert followed >= 64


@pytest.mark.parametrize(
    ("size", "part", "expected"),
    [
        (1024, slice(T), minimum(T, 1024)),
        (T, slice(None, None, 2), (T + 1) // 2),
        (T, slice(1, None, 2), T // 2),
        (T, slice(1, -1), maximum(T - 2, 0)),
        (T, slice(T - 1), maximum(T - 1, 0)),
        (T, slice(None, None, -1), T),
        (3 * D, slice(D, 2 * D), D),
    ],
)
def test_lengths_come_out_in_their_plain_form(size, part, expected):
    assert Body().index(floats(size), part).shape == (expected,)


def test_facts_settle_the_clamps():
    body, t = Body(), Size.fresh("t")
    body.solver.assume(at_least(T - 1, t))
    assert body.index(floats(T), slice(t, t + 1)).shape == (1,)


def test_a_bound_of_unknown_sign_gives_a_flexible_size():
    (size,) = Body().index(floats(T), slice(Size.fresh("n", signed=True))).shape
    assert size.flexible


def test_a_position_requires_an_axis_that_holds_it():
    body = Body()
    assert body.index(floats(B, T), slice(None), 0).shape == (B,)
    assert body.requirements == ["T >= 1"]


def test_a_position_from_the_front_may_fall_on_the_axes_after_a_batch():
    shape = Body().index(floats(Batch(declared=True), D), slice(None), 0).shape
    assert D not in shape


def test_axes_that_are_only_looked_at_keep_their_batch():
    x = floats(Batch(declared=True), D)
    assert Body().index(x, slice(None), slice(None)) == x


def test_lists_of_sizes_are_sliced_around_a_batch():
    batch = Batch(declared=True)
    assert slice_axes((B, batch, T, D), slice(1, -1)) == (batch, T)
    assert slice_axes((B, batch, T, D), slice(-2, None)) == (T, D)
    assert slice_axes((B, batch, T, D), slice(1)) == (B,)
    assert slice_axes((B, batch, T, D), slice(None, None, 2)) is None
