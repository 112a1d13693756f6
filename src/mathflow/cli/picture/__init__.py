"""A model as a picture: boxes for what it does, and wires for the values between them."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["input", "weight", "op", "call", "output"]

# The fill and the outline of each kind of box.
COLOURS: dict[Kind, tuple[str, str]] = {
    "input": ("#dbeafe", "#2563eb"),
    "weight": ("#f4f4f5", "#a1a1aa"),
    "op": ("#ffffff", "#3f3f46"),
    "call": ("#fef3c7", "#d97706"),
    "output": ("#dcfce7", "#16a34a"),
}


@dataclass(eq=False, slots=True)
class Box:
    label: str
    kind: Kind


@dataclass(eq=False, slots=True)
class Wire:
    """One value, from the box that makes it to each that uses it."""

    source: Box
    type: str = ""
    name: str = ""
    targets: list[Box] = field(default_factory=list)

    @property
    def label(self) -> str:
        return ": ".join(filter(None, [self.name, self.type]))


@dataclass(slots=True)
class Picture:
    title: str
    # Each box comes after those whose values it uses.
    boxes: list[Box]
    wires: list[Wire]
