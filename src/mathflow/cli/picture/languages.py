"""A picture as text for Graphviz or Mermaid, which do their own layout."""

from collections.abc import Iterator

from mathflow.cli.picture import COLOURS, Picture
from mathflow.diagnostics import printable

_PLAIN_IN_MERMAID = " _.,()[]+-=/@"


def graphviz(picture: Picture) -> str:
    lines = [
        f'graph [label={_dot(picture.title)}, labelloc=t, fontname="monospace"];',
        'node [shape=box, style="filled,rounded", fontname="monospace", fontsize=11];',
        'edge [fontname="monospace", fontsize=9];',
    ]
    for index, box in enumerate(picture.boxes):
        fill, outline = COLOURS[box.kind]
        lines.append(f'n{index} [label={_dot(box.label)}, fillcolor="{fill}", color="{outline}"];')
    lines += [f"n{start} -> n{end} [label={_dot(text)}];" for start, end, text in _edges(picture)]
    return "\n  ".join(["digraph model {", *lines]) + "\n}\n"


def mermaid(picture: Picture) -> str:
    lines = [f"%% {_mermaid(picture.title)}"]
    lines += [
        f'n{i}["{_mermaid(box.label)}"]:::{box.kind}Box' for i, box in enumerate(picture.boxes)
    ]
    for start, end, text in _edges(picture):
        label = f'|"{_mermaid(text)}"|' if text else ""
        lines.append(f"n{start} -->{label} n{end}")
    for kind, (fill, outline) in COLOURS.items():
        lines.append(f"classDef {kind}Box fill:{fill},stroke:{outline},color:#000")
    return "\n  ".join(["flowchart TD", *lines]) + "\n"


def _edges(picture: Picture) -> Iterator[tuple[int, int, str]]:
    numbers = {box: index for index, box in enumerate(picture.boxes)}
    for wire in picture.wires:
        yield from ((numbers[wire.source], numbers[box], wire.label) for box in wire.targets)


def _dot(text: str) -> str:
    # Graphviz reads escapes such as `\N` in a label, and HTML's entities too.
    escaped = printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return f'"{escaped}"'


def _mermaid(text: str) -> str:
    # Mermaid reads HTML and Markdown in a label, but not in what it takes from character codes.
    text = printable(text)
    return "".join(
        c if c.isalnum() or c in _PLAIN_IN_MERMAID or text[i : i + 2] == ": " else f"#{ord(c)};"
        for i, c in enumerate(text)
    )
