"""Changes to the user's source that would mend a mistake, as data.

A rule says which call or argument to change and how. `rewrite/fixes.py` finds the syntax and makes
the text edits, and drops a suggestion that does not suit what is written there.
"""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import Literal, NamedTuple, Self, TypeAlias

from mathflow.shapes.origin import Note, Span

_SHORTEST_CERTAIN_NAME = 4


class Argument(NamedTuple):
    """An argument of the call at a suggestion's span, or an operand of the operator there."""

    name: str
    position: int | None = None
    # The last names by which the callee may be written. Empty admits any.
    callees: tuple[str, ...] = ()


class SetArgument(NamedTuple):
    argument: Argument
    value: bool | int


class KeepDims(NamedTuple):
    """Pass `keepdims=True` to a reduction, for the sake of the operation at `use`."""

    use: Span


class SetInputShape(NamedTuple):
    """Declare a shape, less its batch axis, in an `Input` or in a model's first layer."""

    sizes: tuple[int | None, ...]


class InsertLayer(NamedTuple):
    """Put a layer that takes no arguments before a `Dense`."""

    title: str


class SwapObjective(NamedTuple):
    """Replace a loss or a metric of `compile`. Both are given by the names of their classes."""

    old: str
    new: str
    keyword: Literal["loss", "metrics"] = "loss"


class Respell(NamedTuple):
    kind: Literal["keyword", "string", "attribute"]
    old: str
    # For an attribute, this is the whole dotted name.
    new: str


class Index(NamedTuple):
    """Index a value: each item is None for a new axis, a number, `...`, or ":" for a whole axis."""

    items: tuple[object, ...]


class CallMethod(NamedTuple):
    name: str
    args: tuple[object, ...]


class Cast(NamedTuple):
    dtype: str
    argument: Argument


class Transpose(NamedTuple):
    """Swap the last two axes of a factor of a matrix product."""

    side: Literal["a", "b"]


Change: TypeAlias = (
    SetArgument
    | KeepDims
    | SetInputShape
    | InsertLayer
    | SwapObjective
    | Respell
    | Index
    | CallMethod
    | Cast
    | Transpose
)


class Suggestion(NamedTuple):
    title: str
    change: Change
    # What to change, in the analysed source. None stands for the place of the diagnostic.
    span: Span | None = None
    # The mistake has no other reading, so the change may be made without asking.
    is_certain: bool = False


class Advice(Note):
    """The `fix` of a problem, together with the changes that carry it out."""

    suggestions: tuple[Suggestion, ...]

    def __new__(cls, text: str, *suggestions: Suggestion | None) -> Self:
        advice = super().__new__(cls, text)
        advice.suggestions = tuple(filter(None, suggestions))
        return advice


def suggested(fix: str | None) -> tuple[Suggestion, ...]:
    return fix.suggestions if isinstance(fix, Advice) else ()


def spelling(kind: Literal["keyword", "string"], word: str, known: Iterable[str]) -> Advice | None:
    """Return "did you mean ...?" for a word that is none of the known ones, if any is close."""
    names, is_certain = likely_meant(word, known)
    shown = [repr(name) if kind == "string" else f"`{name}`" for name in names]
    changes = (
        Suggestion(f"Change to {text}", Respell(kind, word, name), is_certain=is_certain)
        for name, text in zip(names, shown, strict=True)
    )
    return Advice(f"did you mean {shown[0]}?", *changes) if names else None


def likely_meant(word: str, known: Iterable[str]) -> tuple[list[str], bool]:
    """Return the names that a misspelt word may stand for, and whether only one of them can."""
    known, bare = sorted(known), _bare(word)
    same = [name for name in known if _bare(name) == bare]
    near = same or [name for name in known if _is_one_slip_from(bare, _bare(name))]
    if len(near) == 1 and (same or len(bare) >= _SHORTEST_CERTAIN_NAME):
        return near, True
    return difflib.get_close_matches(word.lower(), known), False


def _bare(name: str) -> str:
    return name.lower().replace("_", "")


def _is_one_slip_from(a: str, b: str) -> bool:
    """Tell whether one letter was added, dropped, mistyped or swapped with the next."""
    at = next(
        (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
    )
    a, b = a[at:], b[at:]
    if any(rest[:1].isdigit() for rest in (a, b)):
        # `conv4d` is no slip for `conv3d`.
        return False
    return b in (a[1:], a[1::-1] + a[2:]) or b[1:] in (a, a[1:])
