"""All that mypy says of programs/, where a comment marks each line that it should speak of."""

import json
import re
import shutil
from functools import cache
from pathlib import Path

import pytest

from tests.plugin.running import NEWEST, OLDEST, WORKERS, Mypy, with_plugin, write

PROGRAMS = Path(__file__).parent / "programs"
SETUPS = {
    "newest": NEWEST,
    "other parser": Mypy(("--no-native-parser",)),
    "workers": WORKERS,
    "oldest": OLDEST,
    "stubs": Mypy(overlays=("stubs",)),
    "oldest with stubs": Mypy(overlays=("oldest-mypy", "stubs")),
}


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    @cache
    def of(setup):
        folder = shutil.copytree(PROGRAMS, tmp_path_factory.mktemp("mypy"), dirs_exist_ok=True)
        return SETUPS[setup].messages(folder)

    return of


def expected(program):
    for number, line in enumerate(program.read_text(encoding="utf-8").splitlines(), 1):
        for kind, what in re.findall(r"# (error|note|reveals): ([^#]*[^#\s])", line):
            yield number, kind, what


def summary(message):
    if revealed := re.fullmatch('Revealed type is "(.*)"', message["message"]):
        return message["line"], "reveals", revealed[1]
    return message["line"], message["severity"], message["code"]


@pytest.mark.parametrize("program", sorted(PROGRAMS.glob("*.py")), ids=lambda path: path.stem)
@pytest.mark.parametrize("setup", SETUPS)
def test_mypy_says_what_the_comments_say(output, setup, program):
    messages = [message for message in output(setup) if message["file"] == program.name]
    assert sorted(map(summary, messages)) == sorted(expected(program)), messages


def test_mypy_and_the_command_use_the_same_words(output, tmp_path):
    folder = shutil.copytree(PROGRAMS, tmp_path, dirs_exist_ok=True)
    command = NEWEST.execute(folder, "check", "--format", "json", ".", module="mathflow")

    def comparable(messages):
        keys = "line", "column", "end_line", "end_column", "code", "message", "hint"
        ours = (m for m in messages if m["code"].startswith("tensor-"))
        return sorted([Path(m["file"]).name, *(m[key] for key in keys)] for m in ours)

    from_mypy = comparable(output("newest"))
    assert len(from_mypy) >= 10
    assert from_mypy == comparable(map(json.loads, command.stdout.splitlines()))


LINE_COMMENTS = [
    "#type:ignore",
    "# noqa: E501  # type: ignore[tensor-shape]",
    "# type: ignore [misc, tensor-shape]  # why",
    "# type: ignore[mypy:tensor-shape]",
    "# type: ignore[misc]  # mypy: ignore[tensor-shape]",
    "# mypy: ignore",
    "# type: ignore[]",
    "# type: ignore[misc]",
    "# type: ignore because",
    "# type: ignored",
    "# noqa type: ignore",
    "; z = '# type: ignore'",
]
FILE_COMMENTS = [
    "# type: ignore",
    "#!/usr/bin/env python\n\n# mypy: ignore",
    "'A docstring.'\n# type: ignore",
    "# mypy: ignore-errors",
    "# mypy: ignore-errors=False",
    '# mypy: allow-untyped-defs, disable-error-code="misc, tensor-shape"',
    "# mypy: disable-error-code=misc",
]


def test_the_command_reads_ignore_comments_as_mypy_does(tmp_path):
    model = "import mathflow as mf\n@mf.model\ndef f(x: mf.Float32[2, 3]):\n    y = x @ x"
    texts = [f"{model}  {comment}\n" for comment in LINE_COMMENTS]
    texts += [f"{comment}\n{model}\n" for comment in FILE_COMMENTS]
    write(tmp_path, **{f"m{number}": text for number, text in enumerate(texts)})
    command = NEWEST.execute(tmp_path, "check", "--format", "json", ".", module="mathflow")

    def reported(messages):
        return {texts[int(m["file"][1:-3])] for m in messages if m["code"] == "tensor-shape"}

    # With its own reading of the comments taken away, the plugin leaves them all to mypy.
    blind = "from mathflow.check.syntax.ignores import Ignores\nIgnores.read = lambda _: Ignores()"
    with_plugin(tmp_path, blind)
    from_mypy = reported(NEWEST.messages(tmp_path, *(f"m{n}.py" for n in range(len(texts)))))
    assert 0 < len(from_mypy) < len(texts)
    assert reported(map(json.loads, command.stdout.splitlines())) == from_mypy
