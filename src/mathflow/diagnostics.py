"""What the checker reports, and how that reads in a terminal."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias
from unicodedata import combining, east_asian_width

from mathflow.shapes.origin import Mention, Note, Span, mentions, seen_from
from mathflow.suggestions import Suggestion, suggested

Severity: TypeAlias = Literal["error", "warning", "note"]
# Gives text the look of a named style.
Painter: TypeAlias = Callable[[str, str], str]

SHAPE = "tensor-shape"
DTYPE = "tensor-dtype"
LITERAL = "tensor-literal"
GRADIENT = "tensor-gradient"
UNSUPPORTED = "tensor-unsupported"
SUSPICIOUS = "tensor-suspicious"
UNCHECKED = "tensor-unchecked"
# The note that `reveal_type` gives, and a file that cannot be parsed, under mypy's own codes.
REVEAL = "misc"
SYNTAX = "syntax"

DESCRIPTIONS = {
    SHAPE: "The shapes of tensors do not fit",
    DTYPE: "The dtypes of tensors do not fit",
    LITERAL: "A literal array is malformed",
    GRADIENT: "A use of a gradient tape, or of its None, is certain to raise",
    UNSUPPORTED: "Python that a model cannot contain",
    SUSPICIOUS: "Tensor code that runs, but is almost surely a mistake",
    UNCHECKED: "A shape is lost, or code is left unread",
    REVEAL: "The type that reveal_type asks for",
    SYNTAX: "A file or a cell cannot be read",
}

_SEVERITIES: dict[str, Severity] = {SUSPICIOUS: "warning", UNCHECKED: "note", REVEAL: "note"}
_WIDEST_EXCERPT = 160


def plain(style: str, text: str) -> str:
    return text


@dataclass(frozen=True, slots=True)
class Diagnostic:
    code: str
    message: str
    span: Span
    # Where the sizes came from, and the chain of calls that leads here.
    notes: tuple[str, ...] = ()
    fix: str | None = None
    # The text of the span's first line.
    text: str = field(default="", compare=False)
    # The text of its last line, where that is another.
    end_text: str = field(default="", compare=False)
    # In a notebook, the cell from whose start the span counts its lines.
    cell: int | None = None
    # A warning or note on plain code, which never fails a check, however strict.
    advisory: bool = False
    # The changes that `fix` describes. Their spans lie in the analysed source, also in a notebook.
    suggestions: tuple[Suggestion, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        if offered := suggested(self.fix):
            placed = tuple(each._replace(span=each.span or self.span) for each in offered)
            object.__setattr__(self, "suggestions", placed)
        object.__setattr__(self, "notes", tuple(seen_from(self.file, note) for note in self.notes))
        object.__setattr__(self, "message", seen_from(self.file, self.message))
        object.__setattr__(self, "fix", self.fix and seen_from(self.file, self.fix))

    @property
    def related(self) -> list[Mention]:
        """The other places that it refers to: where each size came from, and each call."""
        return [mention for text in (self.message, *self.details) for mention in mentions(text)]

    @property
    def place(self) -> str:
        return self.span.file if self.cell is None else f"{self.span.file}:cell_{self.cell}"

    @property
    def severity(self) -> Severity:
        return _SEVERITIES.get(self.code, "error")

    def severity_under(self, strict: bool) -> Severity:
        """The setting `strict` turns warnings and unchecked notes on models into errors."""
        return "error" if strict and self.code != REVEAL and not self.advisory else self.severity

    @property
    def file(self) -> str:
        return self.span.file

    @property
    def line(self) -> int:
        return self.span.line

    @property
    def details(self) -> tuple[str, ...]:
        return (*self.notes, Note("help: ", self.fix)) if self.fix else self.notes

    @property
    def column(self) -> int:
        """The span's start in characters, from 0."""
        return _characters(self.text, self.span.column)

    @property
    def end_column(self) -> int:
        one_line = self.span.end_line == self.span.line
        return _characters(self.text if one_line else self.end_text, self.span.end_column)

    def render(self, severity: Severity | None = None, paint: Painter = plain) -> str:
        severity = severity or self.severity
        number = str(self.span.line)
        gutter = " " * len(number)
        label = severity if self.code == REVEAL else f"{severity}[{self.code}]"
        place = printable(f"{self.place}:{number}:{self.column + 1}")
        lines = [
            paint(severity, label) + paint("strong", f": {printable(self.message)}"),
            f"{gutter}{paint('margin', '-->')} {place}",
        ]
        if self.text.strip():
            excerpt, underline = self._excerpt()
            margin = paint("margin", f"{gutter} |")
            lines += [
                margin,
                f"{paint('margin', f'{number} |')} {excerpt}",
                f"{margin} {paint(severity, underline)}",
            ]
        lines += [f"{gutter} {paint('margin', '=')} {printable(text)}" for text in self.details]
        return "\n".join(lines)

    def _excerpt(self) -> tuple[str, str]:
        text = self.text.rstrip()
        end = self.end_column if self.span.end_line == self.span.line else len(text)
        before, marked, after = (
            printable(part.replace("\t", "    "))
            for part in (text[: self.column], text[self.column : end], text[end:])
        )
        if len(text) > _WIDEST_EXCERPT:
            third = _WIDEST_EXCERPT // 3
            before = before if len(before) <= third else "..." + before[-third:]
            marked, after = (p if len(p) <= third else p[:third] + "..." for p in (marked, after))
        return before + marked + after, " " * width(before) + "^" * max(width(marked), 1)


def _characters(line: str, offset: int) -> int:
    return len(line.encode(errors="replace")[:offset].decode(errors="ignore")) if line else offset


def printable(text: str) -> str:
    """Escape control characters, so that a user's text cannot steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def width(text: str) -> int:
    """Return how many of a terminal's columns the text takes."""
    return sum(0 if combining(c) else 1 + (east_asian_width(c) in "WF") for c in text)
