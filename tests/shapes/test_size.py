"""The normal form of sizes, and how sizes and conditions are written."""

import pytest

from mathflow.limits import LimitError
from mathflow.shapes.conditions import any_of, at_least, divisible, equal, flag
from mathflow.shapes.size import Size, Symbol, ceil_divide, maximum, minimum
from tests.shapes.expressions import (
    SYMBOLS,
    Claim,
    as_number,
    by_symbol,
    generators,
    points,
    sized_expression,
    some_names,
)
from tests.shapes.names import named

B, D, H, T = map(named, "BDHT")


def read(text):
    """Work out Python text on sizes."""
    return eval(text, {"min": minimum, "max": maximum, "B": B, "D": D, "H": H, "T": T})


def test_normal_form_and_its_text_evaluate_like_the_expression():
    for rng in generators(600):
        names = some_names(rng)
        tree, size = sized_expression(rng, names, 4)
        text = compile(str(size), "size", "eval")
        for point in points(names):
            if (expected := as_number(tree, point)) is not None:
                assert size.evaluate(by_symbol(point)) == expected, (tree, size, point)
                assert eval(text, dict(point)) == expected, (tree, size, point)


def test_substitution_is_composition():
    for rng in generators(300):
        names = some_names(rng)
        (outer, size), (inner, value) = (sized_expression(rng, [*names, "s"], 3) for _ in "ab")
        everywhere = list(points(sorted({*names, "s"})))
        try:
            composed = size.substitute({SYMBOLS["s"].atom: value})
        except ZeroDivisionError:
            composed = None
        for point in rng.sample(everywhere, 7):
            if (number := as_number(inner, point)) is None:
                continue
            if (expected := as_number(outer, {**point, "s": number})) is not None:
                assert composed.evaluate(by_symbol(point)) == expected, (outer, inner, point)


def test_conditions_their_negations_and_their_text_hold_in_the_same_places():
    for rng in generators(500):
        names = some_names(rng)
        claim = Claim(rng, names, 3)
        condition, negation = claim.condition, claim.condition.negated()
        text = compile(str(condition), "condition", "eval")
        for point in points(names):
            if (expected := claim.at(point)) is not None:
                assert condition.holds(by_symbol(point)) == expected, (claim, point)
                assert negation.holds(by_symbol(point)) != expected, (claim, point)
                assert eval(text, dict(point)) == expected, (claim, str(condition), point)


@pytest.mark.parametrize(
    "identity",
    [
        "((T + 1)//2 + 1)//2 == (T + 3)//4",
        "T//2//2//2 == T//8",
        "(T - 3)//2 + 1 == (T - 1)//2",
        "-(-T//4) == (T + 3)//4",
        "-(-(-(-T//2))//2) == (T + 3)//4",
        "(2*T + 1)//2 == T",
        "(4*T + 2)//8 == T//2",
        "T//H//2 == T//(2*H)",
        "B*T*D//(B*H) == T*D//H",
        "(H*D + T)//H == D + T//H",
        "T//H*H + T % H == T",
        "(T + 4) % 4 == T % 4",
        "T % 4 % 2 == T % 2",
        "(T + 1)*(T - 1)//(T + 1) == T - 1",
        "min(T, H) == min(H, T)",
        "min(T, H) + max(T, H) == T + H",
        "T - min(T, 3) == max(T - 3, 0)",
        "max(2*T - 4, 0) == 2*max(T - 2, 0)",
        "max(max(T - 1, 0) - 1, 0) == max(T - 2, 0)",
        "max(T, 0) == T",
    ],
)
def test_equal_sizes_meet_in_one_form(identity):
    left, right = map(read, identity.split("=="))
    assert left == right
    assert hash(left) == hash(right)


@pytest.mark.parametrize(
    "text",
    [
        *["0", "-3", "2*H", "T - 1", "1024 - T", "T - H + 1", "B*T", "2*B*T + H", "-T"],
        *["D//H", "(T + 1)//2", "(T - 1)//2", "2*(T//2)", "D//(2*H)", "B*(D//H)", "(T - H)//2"],
        *["T % 2", "D % H", "(T + 1) % 3", "B + T % 2", "-(T//2)"],
        *["min(T, 1024)", "max(T - 1, 0)", "max(T, 1)", "min(T, 8)//2"],
    ],
)
def test_sizes_print_as_they_are_written(text):
    assert str(Size.of(read(text))) == text


@pytest.mark.parametrize(
    ("condition", "text"),
    [
        (divisible(D, H), "D % H == 0"),
        (divisible(D, 2 * H), "D % (2*H) == 0"),
        (divisible(B * T, 4), "B*T % 4 == 0"),
        (divisible(2 * H, 4), "H % 2 == 0"),
        (divisible(H + 1, 2), "H % 2 == 1"),
        (divisible(H - 3, 4), "H % 4 == 3"),
        (divisible(H, 2).negated(), "H % 2 != 0"),
        (equal(H % 2, 1), "H % 2 == 1"),
        (equal(2 * ceil_divide(H, 2), H), "H % 2 == 0"),
        (at_least(1024, T), "T <= 1024"),
        (at_least(T, 1), "T >= 1"),
        (at_least(H // 2, 3), "H >= 6"),
        (at_least(T, B), "B <= T"),
        (at_least(T, B).negated(), "T < B"),
        (at_least(T + 2, B), "B <= T + 2"),
        (equal(4, T), "T == 4"),
        (equal(T, H + 1), "T == H + 1"),
        (equal(minimum(T, 8), H), "min(T, 8) == H"),
        (any_of(equal(T, H), equal(T, 1)), "T == H or T == 1"),
        (flag("training").negated(), "not training"),
    ],
    ids=str,
)
def test_conditions_print_as_they_are_written(condition, text):
    assert str(condition) == text


def test_a_number_equals_its_int_whatever_its_marks():
    assert Size.of(3).loosened() == 3
    assert {Size.of(3): "found"}[3] == "found"
    assert (Size.of(3).loosened() * 2 - 1).flexible
    assert not (Size.of(3) * 2 - 1).flexible


def test_symbols_that_share_a_name_still_commute():
    a, b = (Size.of(Symbol("prod(...)", flexible=False)) for _ in range(2))
    assert a * b == b * a
    assert (a * b + b * b).divided_exactly(a + b) == b


def test_nothing_is_divisible_by_zero():
    assert not divisible(D, 0).holds({D.atom: 0})
    assert not divisible(D, H).holds({D.atom: 4, H.atom: 0})
    assert not divisible(D, H).substitute({H.atom: Size.of(0)}).holds({D.atom: 4})


@pytest.mark.parametrize(
    "grow",
    [
        lambda size, fresh: size * (fresh + 1),
        lambda size, fresh: size * size,
        lambda size, fresh: minimum(size, fresh),
        lambda size, fresh: (3 * size + 1) % fresh,
    ],
)
def test_a_size_that_keeps_growing_meets_a_limit(grow):
    size = T
    with pytest.raises(LimitError):
        for _ in range(50):
            size = grow(size, Size.fresh())
            str(size)
