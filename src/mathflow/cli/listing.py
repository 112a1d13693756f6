"""A listing as text: numbered lines, with their types in a column beside them."""

from collections.abc import Iterator

from mathflow.check.listings import Listing
from mathflow.check.syntax.source import Source
from mathflow.diagnostics import Painter, printable, width

# Types line up after the longest line that is no wider than this.
_WIDEST_ALIGNED = 80
_WIDEST_SHOWN = 160


def place(source: Source, line: int) -> str:
    cell, number = source.place(line)
    file = source.path if cell is None else f"{source.path}:cell_{cell}"
    return printable(f"{file}:{number}")


def rendered(listing: Listing, paint: Painter, name_cells: bool = False) -> Iterator[str]:
    source, lines = listing.source, listing.lines
    places = {line: source.place(line) for line in lines}
    texts = {line: _shown(source.written_line(line), listing.indent) for line in lines}
    widths = (width(texts[line]) for line, notes in lines.items() if notes)
    column = max((w for w in widths if w <= _WIDEST_ALIGNED), default=0)
    digits = max((len(str(number)) for _, number in places.values()), default=0)
    last_cell = None
    for line, (cell, number) in places.items():
        if name_cells and cell != last_cell:
            yield paint("margin", f"cell {(last_cell := cell)}")
        margin = paint("margin", f"{number:>{digits}} |")
        beside = paint("type", printable(", ".join(lines[line])))
        yield f"{margin} {texts[line]}{' ' * (column - width(texts[line]))}   {beside}".rstrip()


def _shown(line: str, indent: int) -> str:
    line = (line[indent:] if line[:indent].isspace() else line).rstrip()
    cut = line if len(line) <= _WIDEST_SHOWN else line[: _WIDEST_SHOWN - 3] + "..."
    return printable(cut.expandtabs(4))
