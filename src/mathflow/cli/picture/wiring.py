"""Adding boxes to a picture, and wiring each to the values that it uses."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from mathflow.cli.picture import Box, Kind, Wire
from mathflow.compile.graph import nodes


class Source(NamedTuple):
    """Where a value comes from."""

    wires: tuple[Wire, ...] = ()
    # How it is reached from outside, as in `self.dense.w`, if it has no wire yet.
    path: str | None = None
    items: tuple[Source, ...] = ()
    function: nodes.Function | nodes.Python | None = None


class Wiring:
    def __init__(self, inputs: Mapping[str, str]) -> None:
        self.inputs = inputs
        self.boxes: list[Box] = []
        self.wires: list[Wire] = []
        # The wires of inputs and weights, by their paths.
        self.outside: dict[str, Wire] = {}

    def box(self, label: str, kind: Kind, used: Iterable[Source]) -> Source:
        wires, box = self.wires_of(used), Box(label, kind)
        self.boxes.append(box)
        for wire in wires:
            wire.targets.append(box)
        self.wires.append(Wire(box))
        return Source((self.wires[-1],))

    def part(self, whole: Source) -> Source:
        """Return one of several results, on a wire of its own."""
        wires = list(map(Wire, dict.fromkeys(wire.source for wire in self.wires_of([whole]))))
        self.wires += wires
        return Source(tuple(wires))

    def item(self, whole: Source, key: object) -> Source:
        return Source(path=f"{whole.path}[{key}]") if whole.path else self.part(whole)

    def wires_of(self, sources: Iterable[Source]) -> tuple[Wire, ...]:
        found: list[Wire] = []
        for source in sources:
            found += self.typed(source, self.inputs.get(source.path or "")).wires
            found += self.wires_of(source.items)
        return tuple(dict.fromkeys(found))

    def typed(self, source: Source, type_: object) -> Source:
        """Learn that a value is a tensor, and so give one from outside its box."""
        if type_ and (path := source.path):
            if path not in self.outside:
                is_input = re.split(r"[.\[]", path)[0] in self.inputs
                self.outside[path] = self.box(path, "input" if is_input else "weight", []).wires[0]
            source = Source((self.outside[path],))
        if type_ and len(source.wires) == 1 and not source.wires[0].type:
            source.wires[0].type = str(type_)
        return source
