"""What decorating a function copies: its file's text, and the locals that its annotations name."""

from __future__ import annotations

import linecache
import re
import sys
import types
import unicodedata
from typing import NamedTuple

_VARIABLE = re.compile(r"(?<![\w.])[^\W\d]\w*")


class Snapshot(NamedTuple):
    lines: list[str]
    enclosing: dict[str, object]


# The text of each file when it was last seen to be what Python runs, in case it is edited later.
LAST_GOOD_TEXT: dict[str, list[str]] = {}


def current_lines(function: types.FunctionType) -> list[str]:
    path = function.__code__.co_filename
    linecache.checkcache(path)
    return linecache.getlines(path, function.__globals__)


def take(function: types.FunctionType) -> Snapshot:
    code, lines = function.__code__, current_lines(function)
    LAST_GOOD_TEXT.setdefault(code.co_filename, lines)
    return Snapshot(lines, _enclosing_locals(code, lines) if "." in code.co_qualname else {})


def _enclosing_locals(code: types.CodeType, lines: list[str]) -> dict[str, object]:
    """Copy the enclosing locals that a function names: postponed annotations capture none."""
    last = max((end or 0 for _, end, _, _ in code.co_positions()), default=0)
    text = unicodedata.normalize("NFKC", "".join(lines[code.co_firstlineno - 1 : last]))
    wanted = set(_VARIABLE.findall(text)) - {*code.co_varnames, *code.co_freevars}
    found: dict[str, object] = {}
    frame: types.FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_name != "<module>":
        if any(constant is code for constant in frame.f_code.co_consts):
            found = {name: v for name, v in frame.f_locals.items() if name in wanted} | found
            code = frame.f_code
        frame = frame.f_back
    return found
