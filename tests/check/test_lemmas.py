"""Reusing a method's proof spares work, and gives the verdict that following each call gives."""

import os
from pathlib import Path

import pytest

from mathflow.check.analysis import check_file
from mathflow.check.project import Project
from mathflow.check.state.observations import Ran
from tests.check import nested_models
from tests.checking import write

PROGRAMS = int(os.environ.get("MATHFLOW_NESTED_MODELS", "30"))


def places(analysis):
    return [(found.line, found.code) for found in analysis.diagnostics]


# The last ties one size to two multiples of another, through two calls.
@pytest.mark.parametrize("seed", [*range(PROGRAMS), 6121])
def test_a_random_program_gets_the_verdict_of_following_each_call(tmp_path, seed):
    path = write(tmp_path, nested_models.program(seed), header=False)
    project = Project(reuses_proofs=True)
    reusing, following = check_file(project, path), check_file(Project(), path)
    assert not project.faults
    assert not any(model.fault for model in reusing.models.values())
    # The mistake of a method that fails for every call may hide further ones behind it.
    if any(model.failed for model in following.models.values()):
        assert any(found.severity == "error" for found in reusing.diagnostics)
    else:
        assert places(reusing) == places(following)


@pytest.mark.parametrize("operand", ["transpose_b", "transpose_a"])
def test_the_body_of_each_model_of_gpt2_is_run_once(tmp_path, operand):
    text = (Path(__file__).parents[2] / "examples" / "gpt2.py").read_text()
    text = text.replace("transpose_b=True) * q", f"{operand}=True) * q")
    path = write(tmp_path, text, header=False)
    project = Project(reuses_proofs=True)
    analysis = check_file(project, path)
    logs = [project.load(path).top_level.log, *(model.log for model in analysis.models.values())]
    ran = [seen.function for log in logs for _, _, seen in log if isinstance(seen, Ran)]
    models = [function for function in ran if function.role == "model"]
    assert models == [model.function for model in analysis.models.values()]
    assert len(analysis.diagnostics) == (operand == "transpose_a")


def test_proofs_that_share_their_callees_are_each_looked_at_once(tmp_path):
    model = "@mf.model\ndef f{}(x: Float32[B, D]) -> Float32[B, D]:\n    return {}\n"
    text = model.format(0, "x")
    text += "".join(model.format(n, f"f{n - 1}(x) + f{n - 1}(-x)") for n in range(1, 40))
    path = write(tmp_path, text + "f39(tf.ones([2, 3])) + tf.ones([4])\n")
    assert places(check_file(Project(reuses_proofs=True), path)) == [(129, "tensor-shape")]
