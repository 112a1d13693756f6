"""Finding the `def` that `@mf.model` stands above, through the decorators between the two."""

from __future__ import annotations

import inspect
import sys
import types
from contextlib import suppress
from typing import Any

_MOST_WRAPPERS = 8


def unwrap(outermost: Any) -> Any:
    """Like `inspect.unwrap`, but for wrappers that were made without `functools.wraps` too."""
    if code := _being_decorated():
        for wrapper, wrapped in _wrapper_chain(outermost, code, _MOST_WRAPPERS) or ():
            vars(wrapper).setdefault("__wrapped__", wrapped)
    return inspect.unwrap(outermost)


def _being_decorated() -> types.CodeType | None:
    """Return the code of the `def` whose decorator the user's frame is at, if it is at one."""
    frame = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("mathflow."):
        frame = frame.f_back
    line = frame.f_lineno or 0
    codes = (c for c in reversed(frame.f_code.co_consts) if isinstance(c, types.CodeType))
    # From Python 3.14 on, annotations are compiled to a function of their own.
    defs = (c for c in codes if c.co_name.isidentifier() and c.co_name != "__annotate__")
    code = next((c for c in defs if c.co_firstlineno <= line), None)
    if code is None:
        return None
    body = (number for _, _, number in code.co_lines() if number and number > code.co_firstlineno)
    return code if line < min(body, default=0) else None


def _wrapper_chain(wrapper: Any, code: types.CodeType, depth: int) -> list[tuple[Any, Any]] | None:
    """Return each wrapper on the way to the function of this code, with what it wraps."""
    if getattr(wrapper, "__code__", None) is code:
        return []
    for held in filter(callable, _held_by(wrapper)) if depth else ():
        if (rest := _wrapper_chain(held, code, depth - 1)) is not None:
            return [(wrapper, held), *rest]
    return None


def _held_by(wrapper: Any) -> list[object]:
    if isinstance(wrapper, type | types.MethodType):
        return []
    attributes = getattr(wrapper, "__dict__", {})
    if "__wrapped__" in attributes:
        return [attributes["__wrapped__"]]
    held = list(attributes.values())
    for cell in getattr(wrapper, "__closure__", None) or ():
        with suppress(ValueError):
            held.append(cell.cell_contents)
    return held
