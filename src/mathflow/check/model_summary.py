"""A Keras model as plain data: what `summary()` prints of it, and the calls that form its graph."""

from dataclasses import dataclass
from typing import NamedTuple

from mathflow.shapes.origin import Span


class LayerRow(NamedTuple):
    name: str
    # Its class, such as "Dense".
    title: str
    # As Keras prints it, "(None, 10)", with "?" for what is not known.
    output_shape: str
    parameters: int | None
    # The call that makes the layer.
    span: Span | None


class LayerCall(NamedTuple):
    """One use of a layer or an op. A shared layer has several."""

    layer: LayerRow
    # The earlier calls whose results it takes, by position.
    operands: tuple[int, ...]
    is_output: bool


@dataclass(frozen=True, slots=True)
class ModelSummary:
    name: str
    title: str
    is_sequential: bool
    # Each of these is None where it is not known.
    rows: tuple[LayerRow, ...] | None
    calls: tuple[LayerCall, ...] | None
    parameters: int | None
    trainable_parameters: int | None

    @property
    def is_complete(self) -> bool:
        return self.parameters is not None
