"""Every rule against real TensorFlow. MATHFLOW_EXAMPLES sets the calls drawn for each case."""

import importlib
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mathflow import ops
from tests.ops.keras_calls import MODULES
from tests.ops.oracle import CASES, agree

EXAMPLES = int(os.environ.get("MATHFLOW_EXAMPLES", "12"))

for family in sorted(Path(__file__).with_name("cases").glob("*.py")):
    importlib.import_module(f"tests.ops.cases.{family.stem}")


@pytest.mark.parametrize("name", sorted(n for n in ops.all_rules() if not n.startswith(MODULES)))
def test_rule_agrees_with_tensorflow(name, record_property):
    assert CASES[name], f"{name} has a rule but no case in tests/ops/cases"
    accepted = []
    for draw_call in CASES[name]:
        accepted += run_case(name, draw_call)
    assert any(accepted), "TensorFlow accepted none of the drawn calls"
    record_property("differential_calls", len(accepted))


def run_case(name, draw_call):
    accepted = []

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.composite(lambda draw: draw_call(draw))())
    def check(arguments):
        accepted.append(agree(name, arguments))

    check()
    return accepted
