"""Runs the Markdown suites in `suites/`, whose programs carry their expected types and errors.

Each fenced Python block is one test, in the notation of `tests/checking.py`. A block that does not
start with imports, or that uses `mf` without importing it, gets that module's header. Each
`# type: ignore[code]` must silence that code.

A block fenced as `python file=NAME` is a module for the blocks after it, up to the next heading.
One fenced as `python run` is also executed, one top-level statement at a time: TensorFlow must
raise at just the lines that are marked with an error, and give values of the marked types.
"""

import re
from pathlib import Path
from typing import NamedTuple

import pytest

from tests import checking, executing

_PART = re.compile(r"^#+ ([^\n]*)|^```python([^\n]*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


class Program(NamedTuple):
    text: str
    modules: dict[str, str]
    runs: bool


def programs():
    for suite in sorted((Path(__file__).parent / "suites").glob("*.md")):
        title, modules = "", {}
        for heading, fence, text in _PART.findall(suite.read_text()):
            if heading:
                title, modules = re.sub(r"\W+", "_", heading.lower()).strip("_"), {}
            elif fence.startswith(" file="):
                modules = modules | {fence.removeprefix(" file="): text}
            else:
                assert fence in ("", " run"), f"{suite.name} has a block fenced as python{fence}"
                yield pytest.param(Program(text, modules, bool(fence)), id=f"{suite.stem}-{title}")


@pytest.mark.parametrize("program", list(programs()))
def test_program(program, tmp_path):
    for name, text in program.modules.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    lacks_us = "@mf." in program.text and "import mathflow" not in program.text
    header = lacks_us or not re.match(r"import |from ", program.text)
    report = checking.check(tmp_path, program.text, header=header)
    ignored = re.findall(r"# type: ignore\[([\w-]+)\]", program.text)
    assert [diagnostic.code for diagnostic in report.silenced] == ignored
    if program.runs:
        executing.hold_to_comments(tmp_path / "program.py")
