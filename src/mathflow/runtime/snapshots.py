"""What decorating a function copies: its file's text, and the locals that its annotations name."""

from __future__ import annotations

import linecache
import re
import sys
import types
from typing import NamedTuple


class Snapshot(NamedTuple):
    lines: list[str]
    enclosing: dict[str, object]


# The text of each file when a model in it was last decorated. Its helpers are read from that too.
LATEST_TEXT: dict[str, list[str]] = {}


def take(function: types.FunctionType) -> Snapshot:
    code = function.__code__
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, function.__globals__)
    LATEST_TEXT.setdefault(code.co_filename, lines)
    return Snapshot(lines, _enclosing_locals(code, lines) if "." in code.co_qualname else {})


def _enclosing_locals(code: types.CodeType, lines: list[str]) -> dict[str, object]:
    """Copy them now: a postponed annotation makes no closure, and its frame will soon be gone."""
    last = max((line or 0 for _, _, line in code.co_lines()), default=0)
    hints = re.findall(r"(?::|->)([^=\n]*)", "".join(lines[code.co_firstlineno - 1 : last]))
    wanted = set(re.findall(r"[^\W\d]\w*", " ".join(hints))) - set(code.co_varnames)
    found: dict[str, object] = {}
    frame: types.FrameType | None = sys._getframe(1)
    while frame and frame.f_locals is not frame.f_globals:
        if any(constant is code for constant in frame.f_code.co_consts):
            found = {name: v for name, v in frame.f_locals.items() if name in wanted} | found
            code = frame.f_code
        frame = frame.f_back
    return found
