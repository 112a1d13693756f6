"""Places in the user's source, and where a size came from."""

import os
from collections.abc import Callable
from typing import NamedTuple, Self

from mathflow.records import record


class Span(NamedTuple):
    """A range of source text. Lines count from 1; columns count UTF-8 bytes from 0, as in `ast`."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int


@record(eq=False)
class Origin:
    """What gave an axis its size, worded to follow "3 comes from"."""

    text: str
    span: Span | None = None
    # The user built this axis of size 1 so that it would broadcast, as in `x[:, None]`.
    deliberate: bool = False
    # The size is a layer's own, as the 1 of `Dense(1)` is, however flexible that makes it.
    of_layer: bool = False
    # The axis was lengthened, by padding or joining.
    padded: bool = False
    # The size is that of a tensor which was read from an attribute or a global.
    captured: bool = False
    # The requirement is made by a callee's annotations, and not by a line of its body.
    of_signature: bool = False

    def __str__(self) -> str:
        return str(Note(self))


class Mention(NamedTuple):
    """A place that a message refers to, which an editor can show as a link."""

    # What is there, as in "3 comes from the literal `lift`".
    text: str
    span: Span
    # How the text and the place are put together.
    form: str = "{} ({})"
    # The place is in the file that the message is about, which need not be named.
    is_local: bool = False
    # In a notebook, the cell from whose start the span counts its lines.
    cell: int | None = None

    def __str__(self) -> str:
        place = f"line {self.span.line}"
        if self.cell is not None:
            place = f"cell {self.cell}, {place}"
        elif not self.is_local:
            place = f"{_from_here(self.span.file)}:{self.span.line}"
        return self.form.format(self.text, place)


def _from_here(file: str) -> str:
    """Shorten the path of a file that lies under the working directory."""
    try:
        return file.removeprefix(os.getcwd() + os.sep)
    except FileNotFoundError:
        return file


class Note(str):
    """Text that mentions places, and keeps them as data: `Note("3 comes from ", origin)`.

    Build a message with this wherever it names a line. An `Origin` formatted into a plain string
    cannot be linked, shortened to "line 8", or counted from the start of a notebook's cell.
    """

    parts: tuple[str | Mention, ...]

    def __new__(cls, *parts: str | Origin | Mention) -> Self:
        flat: list[str | Mention] = []
        for part in parts:
            if isinstance(part, Origin):
                flat.append(Mention(part.text, part.span) if part.span else part.text)
            else:
                flat += part.parts if isinstance(part, Note) else [part]
        note = super().__new__(cls, "".join(map(str, flat)))
        note.parts = tuple(flat)
        return note


def mentions(text: str) -> list[Mention]:
    return [part for part in Note(text).parts if isinstance(part, Mention)]


def with_mentions(text: str, change: Callable[[Mention], Mention]) -> str:
    """Return a text in which each place that it mentions has been changed."""
    if not isinstance(text, Note):
        return text
    return Note(*(change(part) if isinstance(part, Mention) else part for part in text.parts))


def seen_from(file: str, text: str) -> str:
    """Shorten the places in a text that lie in this file, to "line 8"."""
    return with_mentions(text, lambda m: m._replace(is_local=m.is_local or m.span.file == file))
