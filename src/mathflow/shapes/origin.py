"""Places in the user's source, and where a size came from."""

from dataclasses import dataclass
from typing import NamedTuple


class Span(NamedTuple):
    """A range of source text. Lines count from 1; columns count UTF-8 bytes from 0, as in `ast`."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int


@dataclass(frozen=True, eq=False, slots=True)
class Origin:
    """What gave an axis its size, worded to follow "3 comes from"."""

    text: str
    span: Span | None = None
    # The user built this axis of size 1 so that it would broadcast, as in `x[:, None]`.
    deliberate: bool = False
    # The size is a layer's own, as the 1 of `Dense(1)` is, however flexible that makes it.
    of_layer: bool = False

    def __str__(self) -> str:
        return f"{self.text} ({self.span.file}:{self.span.line})" if self.span else self.text


def seen_from(file: str, text: str) -> str:
    """Shorten the origins in a text that lie in this file, to "(line 8)"."""
    return text.replace(f"({file}:", "(line ")
