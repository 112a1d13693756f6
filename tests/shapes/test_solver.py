"""Whatever the solver grants must follow from the requirements that it records."""

import pytest

from mathflow.shapes.conditions import at_least, flag
from mathflow.shapes.size import Size, Symbol, maximum, minimum
from mathflow.shapes.solver import Solver
from tests.shapes.expressions import (
    as_number,
    by_symbol,
    generators,
    points,
    sized_expression,
    some_names,
)
from tests.shapes.names import named

B, D, H, T = map(named, "BDHT")
N = Size.fresh("n")


def requirements(solver):
    return [str(requirement) for requirement in solver.requirements]


def granted(demand):
    """Make three demands in a row of each solver, and yield each answer where it applies."""
    for rng in generators(100):
        names, solver = some_names(rng), Solver()
        where = list(points(names))
        for _ in range(3):
            (left, a), (right, b) = (sized_expression(rng, names, depth) for depth in (3, 1))
            answer = demand(solver, a.loosened() if rng.random() < 0.3 else a, b)
            if answer is None or answer is False:
                break
            where = [
                point
                for point in where
                if all(r.condition.holds(by_symbol(point)) for r in solver.requirements)
                and None not in (as_number(left, point), as_number(right, point))
            ]
            for point in where:
                numbers = as_number(left, point), as_number(right, point)
                yield *numbers, answer, by_symbol(point), (a, b, solver.requirements)


def test_equated_sizes_are_equal():
    outcomes = list(granted(Solver.equate))
    assert len(outcomes) > 300
    for a, b, _, _, story in outcomes:
        assert a == b, story


def test_broadcast_sizes_stretch_to_the_result():
    outcomes = list(granted(Solver.broadcast))
    assert len(outcomes) > 300
    for a, b, result, values, story in outcomes:
        assert a == b or 1 in (a, b), story
        if result.symbols <= values.keys():
            assert result.evaluate(values) == (b if a == 1 else a), story


def test_a_quotient_is_whole():
    outcomes = [outcome for outcome in granted(Solver.quotient) if outcome[1] != 0]
    assert len(outcomes) > 300
    for total, divisor, result, values, story in outcomes:
        assert result.evaluate(values) * divisor == total, story


@pytest.mark.parametrize(
    ("a", "b", "needed"),
    [
        (T + T, 2 * T, []),
        (D // H * H, D, ["D % H == 0"]),
        (2 * (H // 2), H, ["H % 2 == 0"]),
        (2 * (H // 2) + 1, H, ["H % 2 == 1"]),
        (16 * ((H + 15) // 16), H, ["H % 16 == 0"]),
        (4 * (H // 2) * (T // 2), H * T, ["H % 2 == 0", "T % 2 == 0"]),
        ((H + 3) // 4, (H + 1) // 4, ["(H + 3)//4 == (H + 1)//4"]),
        (minimum(T, 1024), T, ["T <= 1024"]),
        (maximum(T - B, 0) + B, T, ["B <= T"]),
        (N, T, ["n == T"]),
        (Size.of(64).loosened(), D, ["D == 64"]),
    ],
    ids=str,
)
def test_equating_requires_just_what_is_needed(a, b, needed):
    solver = Solver()
    assert solver.equate(a, b)
    assert sorted(requirements(solver)) == needed
    assert solver.same(a, b)


@pytest.mark.parametrize(
    ("a", "b"),
    [(T, H), (T, Size.of(3)), (T // 2, T), (T + 1, T), (3 * N, N), (Size.of(3).loosened(), 4)],
    ids=str,
)
def test_sizes_that_cannot_be_equated(a, b):
    solver = Solver()
    assert not solver.equate(a, Size.of(b))
    assert not solver.requirements


def test_only_a_flexible_size_may_turn_out_to_be_one():
    solver = Solver()
    assert solver.broadcast(T, H) is None
    assert solver.broadcast(N, T) == T
    assert requirements(solver) == ["n == T or n == 1"]


@pytest.mark.parametrize(
    ("total", "divisor", "needed"),
    [
        (B * T * D, B * T, []),
        (B * T * D, B * T * H, ["D % H == 0"]),
        (B * D, H * (D // H), ["D % H == 0"]),
        (6 * T, 4, ["T % 2 == 0"]),
        (T // 2, 2, ["(T//2) % 2 == 0"]),
        (D // H, 2, ["(D//H) % 2 == 0"]),
    ],
    ids=str,
)
def test_dividing_requires_just_what_is_needed(total, divisor, needed):
    solver = Solver()
    assert solver.quotient(total, Size.of(divisor)) is not None
    assert requirements(solver) == needed


@pytest.mark.parametrize(("total", "divisor"), [(2 * T + 1, 4), (T, 0), (7, 2), (0, 0)], ids=str)
def test_a_quotient_that_is_never_whole(total, divisor):
    assert Solver().quotient(Size.of(total), Size.of(divisor)) is None


def test_a_requirement_is_used_later_and_holds_under_its_branch():
    solver = Solver()
    solver.position = solver.position.under(flag("training"))
    assert solver.require(at_least(T, 5))
    assert solver.require(at_least(T, 2))
    assert not solver.require(at_least(4, T))
    assert requirements(solver) == ["T >= 5 if training"]


def test_both_arms_of_a_branch_that_the_caller_chooses_must_fit():
    solver, pooled = Solver(), flag("pooled")
    size = Size.of(Symbol("n", cases=(pooled, H, T)))
    solver.inputs |= pooled.symbols
    assert not solver.equate(size, T)


def test_deeply_nested_clamps_get_an_answer():
    size = T
    for index in range(7):
        size = minimum(size, named(f"L{index}"))
    assert not Solver().equate(size, H)
