"""Strings, which matter where they are keys, names of attributes or einsum equations."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import containers, subscripts
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Invocation, List, Truth, Value
from mathflow.check.stubs.registry import implements
from mathflow.ops.values import Scalar
from mathflow.shapes.conditions import flag
from mathflow.shapes.size import Size

_TO_TEXT = "format join lower upper strip lstrip rstrip replace removeprefix removesuffix"
_TESTS = ("startswith", "endswith")
_OTHERS = (*_TESTS, "split", "index", "find")
_LONGEST = 200
_WIDE = re.compile(r"\d{5}")


def computed(ev: Evaluator, function: Callable[..., Value], *operands: Value) -> Value:
    """Apply a function that gives a string, if the operands are known and short."""
    known = subscripts.key_of(operands)
    # A long run of digits in a format is a width, which could ask for any amount of memory.
    if isinstance(known, tuple) and len(repr(known)) <= _LONGEST and not _WIDE.search(repr(known)):
        with suppress(AttributeError, LookupError, OverflowError, TypeError, ValueError):
            return function(*known)
    return Scalar("string")


@implements("str.*", unspread=True)
def _method(ev: Evaluator, call: Invocation, path: str) -> Value:
    name = path.removeprefix("str.")
    method: Any = getattr(str, name, UNBOUND)
    args = [containers.contents(arg) if isinstance(arg, List) else arg for arg in call.args]
    unsure = bool(call.kwargs or call.unspread)
    if name in _TO_TEXT.split():
        return Scalar("string") if unsure else computed(ev, method, *args)
    found = computed(ev, method, *args) if name in _OTHERS and not unsure else None
    if name in ("index", "find"):
        return found if isinstance(found, int) else Size.fresh(signed=True)
    if isinstance(found, list):
        return containers.new_list(ev, found)
    if name in _TESTS:
        return found if isinstance(found, bool) else Truth(flag())
    return ev.unknown(call.node, f"`{path}` is not followed")
