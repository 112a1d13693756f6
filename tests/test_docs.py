"""The manual's examples: each page's Python is checked against its comments, and then run."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from examples import demo
from mathflow import limits
from mathflow.check.analysis import check_file
from mathflow.check.project import Project
from mathflow.cli import main
from mathflow.rewrite import generate
from mathflow.settings import settings_for
from tests import executing
from tests.checking import check, load

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = [
    "tutorial",
    "from-tf-function",
    "types",
    "literals",
    "dynamic-sizes",
    "control-flow",
    "errors",
    "optimizer",
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", MANUAL)
def test_page(tmp_path, name):
    program = "\n\n".join(blocks(ROOT / "docs" / f"{name}.md", "python"))
    assert check(tmp_path, program).models
    load(tmp_path, program, "page_" + name.replace("-", "_"))


@pytest.mark.parametrize("name", ["scripts", "keras"])
def test_page_on_plain_code(tmp_path, name):
    check(tmp_path, "\n\n".join(blocks(ROOT / "docs" / f"{name}.md", "python")), header=False)
    executing.hold_to_comments(tmp_path / "program.py")


def test_the_readme_shows_real_output(tmp_path, monkeypatch):
    script, model = blocks(ROOT / "README.md", "python")
    mistake, error, source = blocks(ROOT / "README.md", "text")
    monkeypatch.chdir(tmp_path)
    Path("train.py").write_text(script)
    assert script == demo.SCRIPT
    assert [d.render() + "\n" for d in check_file(Project(), Path("train.py")).diagnostics] == [
        mistake
    ]
    Path("net.py").write_text(model)
    assert source in generate(*check_file(Project(), Path("net.py")).models.values()).source
    Path("net.py").write_text(model.replace("Float32[3, 10]", "Float32[4, 10]"))
    (diagnostic,) = check_file(Project(), Path("net.py")).diagnostics
    assert diagnostic.render() + "\n" == error


def test_the_commands_print_what_is_shown(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    sessions = [block for page in PAGES for block in blocks(page, "console")]
    assert sessions
    for session in sessions:
        command, shown = session.split("\n", 1)
        assert main(shlex.split(command.removeprefix("$ mathflow "))) == 0
        assert capsys.readouterr().out == shown


def test_the_settings_are_read_as_described(tmp_path):
    (table,) = blocks(ROOT / "docs" / "commands.md", "toml")
    (tmp_path / "pyproject.toml").write_text(table)
    settings = settings_for(tmp_path)
    files = "old/net.py", "new/old/net.py", "new/net_draft.py"
    assert settings.strict
    assert [settings.excludes(tmp_path / file) for file in files] == [True, False, True]


def test_the_example_rule_works():
    (rule,) = blocks(ROOT / "docs" / "architecture.md", "python")
    use = """
from mathflow import ops
from mathflow.shapes import dtypes, solver
found = ops.find("tf.linalg.lu_determinant")
print(found.infer(found.bind([Tensor.of(dtypes.FLOAT32, [5, 3, 3])], {}, solver.Solver())))
"""
    # In a process of its own, as a rule stays registered.
    output = subprocess.check_output([sys.executable, "-c", rule + use], text=True)
    assert output == "Float32[5]\n"


def test_every_limit_is_stated():
    page = (ROOT / "docs" / "limits.md").read_text()
    bounds = {name: value for name, value in vars(limits).items() if name.isupper()}
    assert [name for name, value in bounds.items() if f"| {value:,}" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([\w./-]+)(?:#[\w-]+)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
