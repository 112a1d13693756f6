"""A picture as SVG."""

from collections.abc import Iterator
from html import escape

from mathflow.cli.picture import COLOURS, Box, Picture, Wire
from mathflow.cli.picture.layout import Point, lay_out
from mathflow.diagnostics import printable, width

_FONT = "DejaVu Sans Mono, Menlo, Consolas, monospace"
# The width of a character, as a share of the font's size.
_ASPECT = 0.61
_BOX_FONT, _LABEL_FONT, _TITLE_FONT = 13, 11, 14
_BOX_HEIGHT, _LABEL_HEIGHT, _ROW_STEP = 26, 15, 38
_MARGIN, _TOP, _PADDING, _ARROW = 20, 70, 10, 6
_WIRE_COLOUR = "#71717a"


def render(picture: Picture) -> str:
    points = [point for row in lay_out(picture, _measure) for point in row]
    drawn = max(point.x + point.width / 2 for point in points)
    across = max(drawn, _width(picture.title, _TITLE_FONT)) + 2 * _MARGIN
    down = _y(points[-1]) + _BOX_HEIGHT + _MARGIN
    for point in points:
        point.x += (across - drawn) / 2
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{across:.0f}" height="{down}"'
        f' viewBox="0 0 {across:.0f} {down}" font-family="{_FONT}" text-anchor="middle">',
        f"<title>{_escaped(picture.title)}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{across / 2:.0f}" y="30" font-size="{_TITLE_FONT}" font-weight="bold">'
        f"{_escaped(picture.title)}</text>",
        *(part for point in points for part in _wires_into(point)),
        *(_shown(point) for point in points if point.shows and point.shows.label),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _escaped(text: str) -> str:
    return escape(printable(text))


def _width(text: str, font: int) -> float:
    return width(printable(text)) * font * _ASPECT


def _measure(shown: Box | Wire) -> float:
    if isinstance(shown, Box):
        return _width(shown.label, _BOX_FONT) + 2 * _PADDING
    return _width(shown.label, _LABEL_FONT)


def _y(point: Point) -> int:
    return _TOP + point.row * _ROW_STEP


def _half_height(point: Point) -> float:
    return (_LABEL_HEIGHT if point.row % 2 else _BOX_HEIGHT) / 2


def _port(box: Point, other: Point, others: list[Point]) -> float:
    """Spread the wires along a box's side, in the order in which they arrive."""
    if not isinstance(box.shows, Box):
        return box.x
    step = min(14, (box.width - _PADDING) / len(others))
    return box.x + step * (sum(o.x < other.x for o in others) - (len(others) - 1) / 2)


def _wires_into(point: Point) -> Iterator[str]:
    for upper in point.above:
        x0, y0 = _port(upper, point, upper.below), _y(upper) + _half_height(upper)
        x1, y1 = _port(point, upper, point.above), _y(point) - _half_height(point)
        if isinstance(point.shows, Box):
            y1 -= _ARROW
            yield f'<path d="M{x1 - 3.5:.1f},{y1} h7 l-3.5,{_ARROW} z" fill="{_WIRE_COLOUR}"/>'
        middle = (y0 + y1) / 2
        onward = "" if point.shows and point.shows.label else f" v{2 * _half_height(point)}"
        yield (
            f'<path d="M{x0:.1f},{y0} C{x0:.1f},{middle} {x1:.1f},{middle} {x1:.1f},{y1}{onward}"'
            f' fill="none" stroke="{_WIRE_COLOUR}"/>'
        )


def _shown(point: Point) -> str:
    shown, y = point.shows, _y(point)
    assert shown is not None
    start = f'<text x="{point.x:.1f}" y="{y + 4}"'
    if isinstance(shown, Wire):
        return f'{start} font-size="{_LABEL_FONT}" fill="#1d4ed8">{_escaped(shown.label)}</text>'
    fill, outline = COLOURS[shown.kind]
    rounding = _BOX_HEIGHT / 2 if shown.kind in ("input", "output") else 4
    return (
        f'<rect x="{point.x - point.width / 2:.1f}" y="{y - _BOX_HEIGHT / 2}" rx="{rounding}"'
        f' width="{point.width:.1f}" height="{_BOX_HEIGHT}" fill="{fill}" stroke="{outline}"/>'
        f'{start} font-size="{_BOX_FONT}">{_escaped(shown.label)}</text>'
    )
