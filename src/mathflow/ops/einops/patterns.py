"""The patterns of einops, such as `"b (h w) ... -> b h w ..."`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple, TypeAlias

from mathflow.shapes.einsum import ELLIPSIS

# The names and numbers whose sizes multiply to that of one axis. `1` and `()` are empty groups.
Group: TypeAlias = tuple[str, ...]
# `ELLIPSIS` stands in it for any number of axes.
Side: TypeAlias = tuple[Group | str, ...]

REDUCTIONS = ("min", "max", "sum", "mean", "prod", "any", "all")
_TOKEN = re.compile(r"(?:\w|\.\.\.|…)+|[^ ]")


class PatternError(ValueError):
    """The pattern is wrong whatever the tensors are."""

    def __init__(self, message: str, fix: str | None = None) -> None:
        super().__init__(message)
        self.fix = fix


class Pattern(NamedTuple):
    left: Side
    right: Side


def parse_side(text: str, *, allows_blank: bool = False, allows_repeats: bool = False) -> Side:
    """Read the axes of one tensor. A blank is the name `_`."""
    side: list[Group | str] = []
    group: list[str] | None = None
    for token in _TOKEN.findall(text):
        if token == "(" and group is None:
            group = []
        elif token == ")" and group is not None:
            side.append(tuple(group))
            group = None
        elif token in "()":
            raise PatternError("its brackets are nested" if token == "(" else "a `)` has no `(`")
        elif group is not None:
            group += _factors(token, allows_blank)
        else:
            factors = _factors(token, allows_blank)
            side.append(ELLIPSIS if factors == (ELLIPSIS,) else factors)
    if group is not None:
        raise PatternError("a `(` has no `)`")
    for name, count in Counter(names(side)).items():
        if count > 1 and (name == ELLIPSIS or not (allows_repeats or name == "_")):
            raise PatternError(f"one side has `{name}` twice")
    return tuple(side)


def _factors(token: str, allows_blank: bool) -> Group:
    if token in (ELLIPSIS, "…"):
        return (ELLIPSIS,)
    if token.isdecimal():
        if int(token) == 0:
            raise PatternError("an axis cannot be written as 0")
        return () if int(token) == 1 else (token,)
    if not (is_axis_name(token) or (allows_blank and token == "_")):
        raise PatternError(f"`{token}` is no name for an axis", "put spaces between the names")
    return (token,)


def is_axis_name(text: str) -> bool:
    return text.isidentifier() and text == text.strip("_")


def factors(side: Iterable[Group | str]) -> list[str]:
    return [each for part in side for each in ((part,) if isinstance(part, str) else part)]


def names(side: Iterable[Group | str]) -> list[str]:
    """Return the names of a side, with `...` for one of them."""
    return [factor for factor in factors(side) if not factor.isdecimal()]


def halves(text: str) -> tuple[str, str]:
    if text.count("->") != 1:
        raise PatternError("it needs one `->`")
    left, right = text.split("->")
    return left, right


def parse(text: str, operation: str, given: Collection[str]) -> Pattern:
    """Read the pattern of "rearrange", "repeat" or a reduction, given the sizes of these names."""
    pattern = left, right = Pattern(*map(parse_side, halves(text)))
    if operation not in ("rearrange", "repeat", *REDUCTIONS):
        raise PatternError(f"{operation!r} is no reduction", f"use one of {', '.join(REDUCTIONS)}")
    if ELLIPSIS in names(right) and ELLIPSIS not in names(left):
        raise PatternError("only the right side has `...`")
    # A number on one side is never the same axis as a number on the other.
    dropped = [x for x in factors(left) if x not in names(right)]
    added = [x for x in factors(right) if x not in names(left)]
    if dropped and operation not in REDUCTIONS:
        fix = "name the axis on both sides, or drop it with `reduce`"
        raise PatternError(f"`{dropped[0]}` is an axis of the left side only", fix)
    if added and operation != "repeat":
        fix = "name the axis on both sides, or add it with `repeat`"
        raise PatternError(f"`{added[0]}` is an axis of the right side only", fix)
    for name in names([tuple(added)]):
        if name not in given:
            raise PatternError(f"the new axis `{name}` has no size", f"pass it as `{name}=...`")
    require_used(given, names(left + right))
    require_inferable(left, given)
    return pattern


def require_used(given: Iterable[str], used: Collection[str]) -> None:
    for name in given:
        if name not in used:
            raise PatternError(f"a size is given for `{name}`, which is none of its axes")


def require_inferable(left: Side, given: Collection[str]) -> None:
    for group in (part for part in left if isinstance(part, tuple)):
        if ELLIPSIS in group:
            raise PatternError("on the left side, `...` cannot stand in brackets")
        if len(unknown := [name for name in names([group]) if name not in given]) > 1:
            problem = f"in `{format_group(group)}`, more than one size is not given"
            raise PatternError(problem, f"pass all but one of them, as in `{unknown[0]}=...`")


def format_group(group: Group) -> str:
    return group[0] if len(group) == 1 else f"({' '.join(group)})"


def parse_packing(text: str) -> tuple[list[str], list[str]]:
    """Read the pattern of `pack` and `unpack`: the names before its `*`, and those after."""
    words = text.split()
    if words.count("*") != 1:
        raise PatternError("it needs one `*`, for the axes that are packed")
    for word in words:
        if words.count(word) > 1:
            raise PatternError(f"it has `{word}` twice")
        if word != "*" and not is_axis_name(word):
            raise PatternError(f"`{word}` is no name for an axis")
    return words[: words.index("*")], words[words.index("*") + 1 :]
