"""What follows from assumptions, against brute force and z3."""

import pytest
import z3

from mathflow.shapes.conditions import any_of, at_least, divisible, equal, flag
from mathflow.shapes.facts import Facts
from mathflow.shapes.size import Size, Symbol, maximum, minimum
from tests.shapes.expressions import (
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


def assuming(*assumptions):
    facts = Facts()
    for assumption in assumptions:
        facts = facts.assume(assumption)
    return facts


def random_facts(rng, names):
    """Return facts and the points at which they are true."""
    claims = [Claim(rng, names, 2) for _ in range(rng.randrange(4))]
    known = [claim.condition for claim in claims]
    where = [point for point in points(names) if all(claim.at(point) for claim in claims)]
    if rng.random() < 0.2:
        options = [Claim(rng, names, 1) for _ in range(2)]
        known.append(any_of(*(option.condition for option in options)))
        answers = ([option.at(point) for option in options] for point in where)
        where = [p for p, a in zip(where, answers, strict=True) if any(a) and None not in a]
    return assuming(*known), where


def test_no_verdict_has_a_counterexample():
    verdicts = 0
    for rng in generators(400):
        names = some_names(rng)
        facts, where = random_facts(rng, names)
        for claim in (Claim(rng, names, 3) for _ in range(3)):
            if (verdict := facts.decide(claim.condition)) is not None:
                verdicts += bool(where)
                assert all(claim.at(point) in (verdict, None) for point in where), (facts, claim)
    assert verdicts > 200


def test_z3_confirms_each_verdict_and_finds_few_that_were_missed():
    decided = missed = 0
    for rng in generators(300):
        names = some_names(rng)
        *known, claim = (Claim(rng, names, 2, linear=True) for _ in range(rng.randint(1, 3)))
        oracle = z3.Solver()
        oracle.add(*(z3.Int(name) >= 0 for name in names if name != "s"))
        oracle.add(*(assumption.term() for assumption in known))
        possible = {v for v in (True, False) if oracle.check(claim.term() == v) != z3.unsat}
        verdict = assuming(*(assumption.condition for assumption in known)).decide(claim.condition)
        assert verdict is None or possible <= {verdict}, (known, claim)
        if len(possible) == 1:
            decided, missed = decided + (verdict is not None), missed + (verdict is None)
    assert missed < decided / 8


def test_simplified_and_restored_sizes_keep_their_values():
    for rng in generators(400):
        names = some_names(rng)
        facts, where = random_facts(rng, names)
        tree, size = sized_expression(rng, names, 3)
        for other in (facts.simplify(size), facts.restore(facts.reduce(size))):
            for point in where:
                if (expected := as_number(tree, point)) is not None:
                    assert other.evaluate(by_symbol(point)) == expected, (facts, tree, other, point)


@pytest.mark.parametrize(
    ("assumptions", "conclusion"),
    [
        ([], equal(T // 2 + (T + 1) // 2, T)),
        ([], equal(minimum(minimum(T, 10), 5), minimum(T, 5))),
        ([], at_least(T, T // 2)),
        ([], at_least(3, T % 4)),
        ([], at_least(D, D // H * H)),
        ([], at_least(H - 1, D % H)),
        ([], equal(2 * T, 2 * H + 1).negated()),
        ([divisible(D, H)], equal(D // H * H, D)),
        ([divisible(D, 8)], divisible(D, 4)),
        ([divisible(D, 2), divisible(D, 3)], divisible(D, 6)),
        ([divisible(D, H), divisible(D // H, 2)], equal(D // H // 2 * 2 * H, D)),
        ([divisible(T, 2).negated()], equal(T // 2 * 2 + 1, T)),
        ([at_least(1024, T)], equal(minimum(T, 1024), T)),
        ([at_least(T, 1), at_least(B, 1)], at_least(B * T, 1)),
        ([at_least(T, H), at_least(H, 5)], at_least(T, 5)),
        ([at_least(T, 3), at_least(3, T)], equal(T, 3)),
        ([equal(T, 0).negated()], equal(maximum(T - 1, 0) + 1, T)),
        ([equal(T, H + 1), equal(H, 4)], equal(T, 5)),
    ],
    ids=str,
)
def test_everyday_conclusions_are_drawn(assumptions, conclusion):
    assert assuming(*assumptions).decide(conclusion) is True
    assert assuming(*assumptions).decide(conclusion.negated()) is False


def test_a_size_from_two_branches_settles_once_the_branch_is_known():
    training = flag("training")
    size = Size.of(Symbol("n", cases=(training, T, Size.of(1))))
    assert Facts().simplify(size) == size
    assert assuming(training).simplify(size) == T
    assert assuming(training.negated()).simplify(size) == 1


def test_nothing_is_learnt_about_a_varying_size():
    size = Size.of(Symbol("n", varying=True))
    assert assuming(equal(size, 3)).decide(equal(size, 3)) is None


def test_a_divisor_known_to_be_zero_leaves_the_size_alone():
    facts = assuming(equal(H, 0), at_least(3, T))
    for size in (D // H, D // maximum(T - 3, 0)):
        assert facts.simplify(size) == size
        assert facts.decide(equal(size, 1)) is None
