"""What a proof has read of the program around it. It holds for as long as that is unchanged."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from operator import itemgetter

from mathflow.check.state.joins import Joinable
from mathflow.check.state.scopes import EVERY_NAME, Reads, Scope
from mathflow.check.state.store import Cell, Changes, Store
from mathflow.check.state.switches import SWITCHES, Switch
from mathflow.check.state.values import Bound, Dict, Either, Function, Instance, List, Value
from mathflow.ops.values import Repeated


class Footprint:
    """It is taken once the proof's own writes have been undone."""

    def __init__(self, reads: Reads, store: Store) -> None:
        self._attributes = attributes_in(reads)
        outside = [
            (scope, name)
            for scope, name in reads
            if scope.store is not store and scope.cells.get(name) not in store.overridden
        ]
        self._variables = {(s, name): s.get(name) for s, name in outside if name != EVERY_NAME}
        modules = {scope for scope, _ in outside if scope.kind == "module"}
        self._patches = {module: _patches(module) for module in modules}
        found = list(self._reached(self._variables.values()))
        self._contents: Changes = {
            v.cell: v.cell.value for v in found if isinstance(v, List | Dict)
        }
        self._switches: dict[Switch, Value] = {
            s: store.program[s.key].value for s in SWITCHES if s.key in store.program
        }
        # A library's objects and its other settings have state that is read without a trace.
        self.is_whole = (
            len(self._switches) == len(store.program)
            and not any(isinstance(value, Joinable) for value in found)
            and not any(name == EVERY_NAME for scope, name in reads if scope.kind == "instance")
            and store.changes(0).keys().isdisjoint(store.program.values())
        )

    def is_unchanged(self, switch: Callable[[Switch], Cell]) -> bool:
        return (
            self.is_whole
            and all(scope.get(name) is value for (scope, name), value in self._variables.items())
            and all(cell.value is value for cell, value in self._contents.items())
            and all(_patches(module) == known for module, known in self._patches.items())
            and self.agrees_with(switch)
        )

    def agrees_with(self, switch: Callable[[Switch], Cell]) -> bool:
        return all(switch(each).value == held for each, held in self._switches.items())

    @cached_property
    def globals(self) -> list[Value]:
        """What was read by some other way than through the arguments."""
        variables = self._variables.items()
        return list(self._reached(v for (scope, _), v in variables if scope.kind != "instance"))

    def _reached(self, values: Iterable[Value]) -> Iterator[Value]:
        """Yield some values, and all that may have been read from inside them."""
        pending, seen = list(values), set[int]()
        while pending:
            if id(value := pending.pop()) not in seen:
                seen.add(id(value))
                yield value
                pending += self._inside(value)

    def _inside(self, value: Value) -> Iterable[Value]:
        match value:
            case Instance(attributes=scope):
                return map(scope.get, self._attributes.get(scope, ()))
            case List() | Dict():
                return [value.cell.value]
            case Function(defaults=entries) | (dict() as entries):
                return entries.values()
            case Bound(function, receiver):
                return function, receiver
            case Either(_, then, otherwise):
                return then, otherwise
            case Repeated(item, length):
                return item, length
        return value if isinstance(value, tuple) else ()


def attributes_in(reads: Reads) -> dict[Scope, list[str]]:
    """Return the names that were read of each instance, in an order that runs have in common."""
    found = defaultdict[Scope, list[str]](list)
    for scope, name in sorted(reads, key=itemgetter(1)):
        if scope.kind == "instance":
            found[scope].append(name)
    return found


def _patches(module: Scope) -> list[str]:
    """Return the members of libraries that a module has assigned, as in `tf.matmul = ...`."""
    return [name for name in module.cells if "." in name]
