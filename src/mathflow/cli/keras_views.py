"""A Keras model as a table like that of `summary()`, and as a picture."""

from collections.abc import Iterator

from mathflow.check.model_summary import LayerCall, LayerRow, ModelSummary
from mathflow.cli.picture import Box, Kind, Picture, Wire
from mathflow.diagnostics import Painter, printable, width

_HEADINGS = ("Layer (type)", "Output Shape", "Param #")
# A wider cell, such as the shapes of many outputs, pushes only its own row out of line.
_WIDEST_ALIGNED = 50


def table(summary: ModelSummary, paint: Painter) -> Iterator[str]:
    if summary.rows is None:
        yield "Its layers are not known."
    else:
        cells = [(_label(row), row.output_shape, _count(row.parameters)) for row in summary.rows]
        widths = [_column_width(column) for column in zip(_HEADINGS, *cells, strict=True)]
        yield paint("margin", _aligned(_HEADINGS, widths))
        yield from (_aligned(row, widths) for row in cells)
    total, trainable = summary.parameters, summary.trainable_parameters
    frozen = None if total is None or trainable is None else total - trainable
    yield f"Total params: {_count(total)}"
    yield f"Trainable params: {_count(trainable)}"
    yield f"Non-trainable params: {_count(frozen)}"


def picture(title: str, calls: tuple[LayerCall, ...]) -> Picture:
    boxes = [Box(f"{call.layer.name} ({call.layer.title})", _kind(call)) for call in calls]
    wires = [Wire(box, call.layer.output_shape) for box, call in zip(boxes, calls, strict=True)]
    for at, call in enumerate(calls):
        for operand in dict.fromkeys(call.operands):
            wires[operand].targets.append(boxes[at])
        if call.is_output:
            boxes.append(Box("output", "output"))
            wires[at].targets.append(boxes[-1])
    return Picture(title, boxes, [wire for wire in wires if wire.targets])


def _kind(call: LayerCall) -> Kind:
    if not call.operands:
        return "input"
    return "call" if call.layer.title in ("Sequential", "Functional") else "op"


def _label(row: LayerRow) -> str:
    return printable(f"{row.name} ({row.title})")


def _count(number: int | None) -> str:
    return "?" if number is None else f"{number:,}"


def _column_width(cells: tuple[str, ...]) -> int:
    return max(cell for cell in map(width, cells) if cell <= _WIDEST_ALIGNED)


def _aligned(cells: tuple[str, str, str], widths: list[int]) -> str:
    layer, shape, count = cells
    padding = " " * (widths[0] - width(layer))
    return f"{layer}{padding}   {shape:{widths[1]}}   {count:>{widths[2]}}"
