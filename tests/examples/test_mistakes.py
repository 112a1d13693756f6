"""A mistake planted in an example is refused in the same words by all three entry points."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

import mathflow as mf

ROOT = Path(__file__).parents[2]


class Mistake(NamedTuple):
    right: str
    wrong: str
    # The code of the line that must be blamed.
    blamed: str


MISTAKES = {
    "literals": Mistake("@ [[2], [3]]", "@ [[2], [3], [4]]", "return [[2, 0], [0, 1]] @"),
    "cifar": Mistake("384, 192", "348, 192", "dense(x, weights.w4"),
    "digits": Mistake("tf.zeros([10])", "tf.zeros([9])", "+ self.b2"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mistakes")
    for name, mistake in MISTAKES.items():
        text = (ROOT / "examples" / f"{name}.py").read_text()
        assert mistake.right in text
        (folder / f"{name}.py").write_text(text.replace(mistake.right, mistake.wrong))
    return folder


def errors_of(folder, *command):
    done = subprocess.run(
        [sys.executable, "-m", *command, "."], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 1, done.stdout + done.stderr
    found = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    return sorted(
        (Path(one["file"]).stem, one["line"], one["code"], one["message"])
        for one in found
        if one["severity"] == "error"
    )


@pytest.fixture(scope="module")
def errors(folder):
    return errors_of(folder, "mathflow", "check", "--format=json")


def test_the_command_blames_each_mistake_once(folder, errors):
    assert [name for name, *_ in errors] == sorted(MISTAKES)
    for name, line, code, _ in errors:
        assert code == "tensor-shape"
        assert MISTAKES[name].blamed in (folder / f"{name}.py").read_text().split("\n")[line - 1]


def test_mypy_agrees(folder, errors):
    settings = f"--config-file={ROOT / 'pyproject.toml'}"
    assert errors_of(folder, "mypy", settings, "--output=json") == errors


@pytest.mark.parametrize("name", MISTAKES)
def test_the_first_call_agrees(folder, errors, name, monkeypatch):
    spec = importlib.util.spec_from_file_location(f"broken_{name}", folder / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, spec.name, module)
    spec.loader.exec_module(module)
    with pytest.raises(mf.ShapeError) as raised:
        module.main()
    found = [(name, d.span.line, d.code, d.message) for d in raised.value.diagnostics]
    assert found == [error for error in errors if error[0] == name]


def test_the_examples_as_they_stand_are_clean():
    command = [sys.executable, "-m", "mathflow", "check", "--strict", "examples"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
