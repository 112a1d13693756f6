"""The checker's verdict on whole random scripts, against running them on real Keras.

With MATHFLOW_SCRIPTS=FIRST:STOP those seeds are run, and traced as users' scripts are.
"""

import os

import pytest

from tests.random_scripts import scripts, trials

_LONG_RUN = os.environ.get("MATHFLOW_SCRIPTS")
SEEDS = range(*map(int, (_LONG_RUN or "0:60").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_script_gets_an_error_just_if_it_raises(seed):
    outcome = trials.run(seed, eagerly=not _LONG_RUN)
    assert outcome.verdict in trials.AGREEING, f"{outcome.script.text}\n{outcome.details}"


def test_the_first_seeds_reach_every_feature():
    def covered(count):
        return frozenset().union(*(scripts.generate(seed).features for seed in range(count)))

    assert covered(60) == covered(600)


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("tf.ones([2]) + eval('tf.ones([3])')", "missed"),
        ("eval('tf.ones([3])') + tf.ones([3])", "runs"),
        ("tf.ones([2]) + tf.ones([3])", "found"),
        ("def unused(): return tf.ones([2]) + tf.ones([3])", "false alarm"),
    ],
)
def test_each_verdict_can_come_about(line, verdict, monkeypatch):
    script = scripts.Script(f"import tensorflow as tf\n{line}\n", frozenset(), None, True)
    monkeypatch.setattr(trials, "generate", lambda seed: script)
    assert trials.run(0).verdict == verdict
