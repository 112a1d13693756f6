"""Checks a random script, runs it on real Keras, and compares the two verdicts."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from mathflow.check.analysis import check_file
from mathflow.check.project import Project
from tests import executing
from tests.random_scripts.scripts import Script, generate

# A script that raises is "found", "missed", or "not told" if its source leaves a size open.
AGREEING = ("runs", "found", "not told")


class Outcome(NamedTuple):
    seed: int
    script: Script
    verdict: str
    details: str


def raised_by(path, eagerly):
    """Return the text of a script's exception, if any. Without tracing it runs much sooner."""
    import tensorflow as tf

    tf.config.run_functions_eagerly(eagerly)
    statements = executing.statements(path)
    try:
        return next((repr(error) for _, _, error in statements if error), None)
    finally:
        statements.close()
        tf.config.run_functions_eagerly(False)


def errors_in(path):
    analysis = check_file(project := Project(), path)
    if project.faults:
        raise project.faults[0]
    return [found.render() for found in analysis.diagnostics if found.severity == "error"]


def run(seed, eagerly=False):
    script = generate(seed)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "script.py")).write_text(script.text)
        errors, raised = errors_in(path), raised_by(path, eagerly)
    if errors:
        verdict = "found" if raised else "false alarm"
    else:
        verdict = "runs" if not raised else "missed" if script.is_known else "not told"
    return Outcome(seed, script, verdict, "\n".join(errors) or raised or "")
