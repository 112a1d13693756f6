"""All that mypy says of programs/, where a comment marks each line that it should speak of."""

import json
import re
import shutil
from functools import cache
from pathlib import Path

import pytest

from tests.plugin.running import NEWEST, OLDEST, WORKERS, Mypy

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
