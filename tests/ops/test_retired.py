import re

import pytest

from mathflow.ops import retired
from tests.ops.oracle import real_function


def exists(name):
    try:
        real_function(name)
    except AttributeError:
        return False
    return True


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("tf.log", "tf.math.log"),
        ("tf.nn.uniform_candidate_sampler", "tf.random.uniform_candidate_sampler"),
        ("tf.to_float", "tf.cast(x, tf.float32)"),
        ("tf.placeholder", "a parameter of the function"),
        ("tf.train.AdamOptimizer", "tf.keras.optimizers.Adam"),
        ("tf.exp", None),
        ("tf.no_such_op", None),
    ],
)
def test_replacement(name, expected):
    assert retired.replacement(name) == expected


def test_no_retired_name_exists():
    assert [name for name in retired.replacements() if exists(name)] == []


def test_every_name_in_a_replacement_exists():
    advice = " ".join(retired.replacements().values())
    names = set(re.findall(r"\btf(?:\.\w+)+", advice))
    assert len(names) > 100
    assert [name for name in names if not exists(name)] == []
