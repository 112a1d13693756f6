"""IPython's own syntax as Python, with each line kept in its place.

Importing IPython takes longer than most checks, so this module is imported only for a cell that
Python cannot parse.
"""

import ast
import re
from collections.abc import Callable
from itertools import takewhile

from IPython.core.inputtransformer2 import TransformerManager

from mathflow.check.syntax.source import parses

# The cell magics under which the cell is still Python.
_PYTHON_CELL = re.compile(r"%%(time|timeit|capture|prun)\b")
# `%time` runs the rest of its line as Python, in the notebook's own globals.
_TIMED = re.compile(
    r"""(.*?)get_ipython\(\)\.run_line_magic\('time', ('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\)$"""
)
# These may assign any global, as `exec` may.
_LOADING = re.compile(r"get_ipython\(\)\.run_line_magic\('(?:run|load|store(?=', '-r))', ")
# Magics that people write without `%`. IPython's shell accepts these, but not its transformer.
_AUTOMAGIC = re.compile(r"^(?=(?:pip|conda|cd|ls|cat|cp|mv|mkdir|rm) +[^=(\s])", re.MULTILINE)


class _Transformer(TransformerManager):
    def do_one_token_transform(self, lines: list[str]) -> tuple[bool, list[str]]:
        """IPython joins the lines of a continued magic, so blank ones are put in their place."""
        step: Callable[[list[str]], tuple[bool, list[str]]] = super().do_one_token_transform
        changed, result = step(lines)
        if joined := len(lines) - len(result):
            magic = next(i for i, line in enumerate(result) if line != lines[i])
            result[magic + 1 : magic + 1] = ["\n"] * joined
        return changed, result


def as_python(cell: str) -> str:
    """Return a cell with as many lines, in which each magic is a call of `get_ipython()`."""
    lines = cell.split("\n")
    # `%%capture` may stand above `%%time`, or above `%%bash`.
    headers = takewhile(lambda line: not line or _PYTHON_CELL.match(line), map(str.strip, lines))
    start = len(list(headers))
    body = "\n".join(lines[start:])
    readings = [body, _unindented(body), _AUTOMAGIC.sub("%", body)]
    candidates = map(_transformed, dict.fromkeys(readings))
    python = next(filter(parses, candidates), None) or _transformed(body)
    result = [""] * start + [_LOADING.sub("exec(", _untimed(line)) for line in python.split("\n")]
    return "\n".join((result + [""] * len(lines))[: len(lines)])


def _unindented(cell: str) -> str:
    """Take the first line's indent off each line that has it, as IPython before 9 and Colab do."""
    indent = cell[: len(cell) - len(cell.lstrip(" \t"))]
    return "\n".join(line.removeprefix(indent) for line in cell.split("\n"))


def _transformed(cell: str) -> str:
    try:
        return _Transformer().transform_cell(cell)  # type: ignore[no-untyped-call]
    except Exception:
        # IPython's shell too takes any exception here for a cell that is not valid.
        return cell


def _untimed(line: str) -> str:
    timed = _TIMED.match(line)
    if not timed:
        return line
    python = timed[1] + _transformed(ast.literal_eval(timed[2])).rstrip("\n")
    return python if parses(python.lstrip()) else line
