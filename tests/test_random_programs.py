"""Random models against eager TensorFlow. `python -m tests.random_programs` is the long run."""

import itertools
import os

import pytest

from tests.random_programs import programs, trials

SEEDS = range(*map(int, os.environ.get("MATHFLOW_SEEDS", "0:60").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_model_agrees_with_eager_tensorflow(seed):
    outcome = trials.run(seed)
    assert outcome.verdict == "agreed", f"{outcome.program.model}\n{outcome.details}"


def test_the_first_seeds_reach_every_scenario_and_feature():
    def covered(count):
        drawn = [programs.generate(seed) for seed in range(count)]
        return set(itertools.chain(*((p.scenario, *p.features) for p in drawn)))

    assert covered(60) == covered(1000)


@pytest.mark.parametrize("scenario", ["sizes", "exported", "emitted"])
def test_a_wrong_model_is_caught(scenario, monkeypatch):
    seed = next(s for s in itertools.count() if programs.generate(s).scenario == scenario)
    right = programs.generate(seed)
    wrong = right._replace(model=right.model.replace("return ", "return 1 + "))
    monkeypatch.setattr(trials, "generate", lambda seed: wrong)
    assert trials.run(seed).verdict == "disagreed"
