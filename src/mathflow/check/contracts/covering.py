"""Telling whether a call's arguments, its instance included, are among those of a proof."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from mathflow.check.evaluator import Evaluator
from mathflow.check.expansion import Expansion
from mathflow.check.semantics import containers, objects
from mathflow.check.state.patterns import Bindings
from mathflow.check.state.store import UNBOUND, Cell
from mathflow.check.state.values import Dict, External, Instance, List, Truth, Value
from mathflow.ops.values import Repeated, Unknown
from mathflow.shapes.conditions import Compare, Flag, at_least
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size, Symbol, next_serial
from mathflow.shapes.solver import firmer
from mathflow.shapes.tensor import Batch, Shape, Tensor

_CONSTANTS = (bool, float, str, DType, External)


class Cover:
    """Pairs each general value with a call's, and learns what the proof's symbols stand for.

    It accepts only a value of which nothing more is known than its sizes, since any other
    knowledge might show a mistake that the proof could not.
    """

    def __init__(self, ev: Evaluator, proof: Expansion, call: Bindings) -> None:
        premises, own = proof.premises, proof.bindings
        assert premises and proof.footprint
        self._ev, self._premises, self._call = ev, premises, call
        self._runs: dict[object, Shape] = {
            run[0]: call.runs[written] for written, run in own.runs.items() if written in call.runs
        }
        self.sizes: dict[Symbol, Size] = {}
        # The same, as the instance has them. They are flexible, where a caller's may be declared.
        self._held_sizes: dict[Symbol, Size] = {}
        # Each object of the proof, by its attributes or its cell, with the call's.
        self._objects: dict[object, object] = {}
        self._compounds: list[tuple[Size, Size]] = []
        self._declared = {symbol for size in own.sizes.values() for symbol in size.symbols}
        for value in proof.footprint.globals:
            if isinstance(value, Tensor | Size):
                self.sizes |= {symbol: Size.of(symbol) for symbol in value.symbols}
            elif isinstance(value, Instance | List | Dict):
                self._objects[_identity(value)] = _identity(value)
        self._named = [(size, call.sizes[n]) for n, size in own.sizes.items() if n in call.sizes]

    def holds(self, given: dict[str, Value]) -> bool:
        pairs = [(general, given[name]) for name, general in self._premises.arguments.items()]
        # The instance comes last, so that a result has the sizes that the caller passed.
        return (
            all(self._value(*pair) for pair in (*pairs[1:], *pairs[:1], *self._named))
            and all(self._is_same(*pair) for pair in self._compounds)
            and len(set(self._objects.values())) == len(self._objects)
            and (self._premises.is_lossless or not self._gives_numbers)
        )

    @cached_property
    def _gives_numbers(self) -> bool:
        """With numbers, following the body may work out what the proof had to leave open."""
        return any(size.value is not None for size in self.sizes.values())

    def knows(self, symbols: frozenset[Symbol]) -> bool:
        """Tell whether these all stand for something. Those that the body made are made anew."""
        for made in sorted(symbols - self.sizes.keys(), key=lambda symbol: symbol.serial):
            if self._gives_numbers or type(made) is not Symbol or made.cases:
                return False
            self.sizes[made] = Size.of(replace(made, serial=next_serial()))
        return True

    def size(self, general: Size) -> Size:
        """Return what a size of the proof's result is in the call."""
        is_captured = general.origin and general.origin.captured
        size = general.substitute(self.sizes | self._held_sizes if is_captured else self.sizes)
        return self._ev.solver.facts.simplify(size)

    def is_new(self, general: List) -> bool:
        """Tell whether the body made a list, and so makes another in each call."""
        return general.cell not in self._objects

    def tensor(self, general: Tensor) -> Tensor:
        """Return a tensor of the proof with the call's dtype and batch, and still its own sizes."""
        spliced = (self._runs.get(a, (a,)) if isinstance(a, Batch) else (a,) for a in general.shape)
        dtype = self._call.dtypes.get(general.dtype, general.dtype)
        return Tensor.of(dtype, [axis for axes in spliced for axis in axes])

    def determines(self, general: Tensor) -> bool:
        batches = (axis for axis in general.shape if isinstance(axis, Batch))
        return self.knows(general.symbols) and all(batch in self._runs for batch in batches)

    def _value(self, general: Value, actual: Value) -> bool:
        match general, actual:
            case Truth(Compare(size, "!=")), bool() if isinstance(size.atom, Flag):
                return self._size(size, Size.of(actual))
            case Truth(Compare(size, "!=")), Truth(Compare(other, "!=")):
                return isinstance(other.atom, Flag) and self._size(size, other)
            case _ if isinstance(general, _CONSTANTS) or isinstance(actual, _CONSTANTS):
                return type(general) is type(actual) and general == actual
            case int() | Size(), int() | Size():
                return self._size(Size.of(general), Size.of(actual))
            case Tensor(), Tensor():
                return self._tensor(general, actual)
            case tuple(), tuple():
                return len(general) == len(actual) and all(map(self._value, general, actual))
            case dict(), dict():
                return list(general) == list(actual) and self._value(
                    tuple(general.values()), tuple(actual.values())
                )
            case Unknown(), Unknown():
                return True
            case Repeated(), Repeated():
                return self._value((general.item, general.length), (actual.item, actual.length))
            case Instance() | List() | Dict(), Instance() | List() | Dict():
                return self._object(general, actual)
        return general is actual and not containers.parts(general)

    def _object(self, general: Instance | List | Dict, actual: Instance | List | Dict) -> bool:
        if _kind(general) != _kind(actual):
            return False
        if _identity(general) in self._objects:
            return self._objects[_identity(general)] is _identity(actual)
        self._objects[_identity(general)] = _identity(actual)
        if isinstance(general, Instance) and isinstance(actual, Instance):
            read = self._premises.attributes.get(general.attributes, ())
            return all(self._attribute(general, actual, name) for name in read)
        assert not isinstance(general, Instance) and not isinstance(actual, Instance)
        return self._value(self._held(general.cell), containers.contents(actual))

    def _attribute(self, general: Instance, actual: Instance, name: str) -> bool:
        expected = self._held(general.attributes.cells[name])
        if not isinstance(expected, Tensor | Size | int):
            return self._value(expected, actual.attributes.get(name))
        found = objects.own_attribute(self._ev, actual, name)
        found = containers.loosen(found) if actual.outside else found
        return found is not UNBOUND and self._value(expected, found)

    def _held(self, cell: Cell) -> Value:
        return self._premises.set_up.get(cell, cell.value)

    def _tensor(self, general: Tensor, actual: Tensor) -> bool:
        if general is actual and not general.symbols:
            return True
        own = self.tensor(general)
        is_variable = (general.form, actual.form) == ("tensor", "variable")
        return (
            (general.form == actual.form or is_variable)
            and (own.dtype, general.of_keras) == (actual.dtype, actual.of_keras)
            and not (has_a_past(general) or has_a_past(actual))
            and self._shape(general.shape, actual.shape)
            and self._contents(general.contents, actual.contents)
        )

    def _contents(self, general: Shape | None, actual: Shape | None) -> bool:
        if general is None:
            return all(isinstance(size, Size) and not size.is_named for size in actual or ())
        return self._value(general, actual)

    def _shape(self, general: Shape, actual: Shape) -> bool:
        for index, axis in enumerate(general):
            if isinstance(axis, Batch) and (run := self._runs.get(axis)) is not None:
                end = index + len(run)
                return actual[index:end] == run and self._value(
                    (*general[:index], *general[index + 1 :]), (*actual[:index], *actual[end:])
                )
        return self._value(general, actual)

    def _size(self, general: Size, actual: Size) -> bool:
        solver, symbol = self._ev.solver, general.atom
        if not isinstance(symbol, Symbol) or symbol.cases:
            self._compounds.append((general, actual))
            return True
        if symbol not in self.sizes:
            self.sizes[symbol] = actual
            return symbol.signed or bool(solver.decide(at_least(actual, 0)))
        known = self.sizes[symbol]
        if actual.flexible and (actual.value is not None or known.value is None):
            self._held_sizes.setdefault(symbol, actual)
        self.sizes[symbol] = (
            firmer(known, actual) if actual.value is None else firmer(actual, known)
        )
        # An attribute that is known only by its annotation has sizes of its own until now.
        return bool((solver.equate if symbol in self._declared else solver.same)(known, actual))

    def _is_same(self, general: Size, actual: Size) -> bool:
        return general.symbols <= self.sizes.keys() and bool(
            self._ev.solver.same(general.substitute(self.sizes), actual)
        )


def has_a_past(tensor: Tensor) -> bool:
    """Tell whether it remembers how it was made, which some rules look at."""
    marks = (tensor.reduction, tensor.history, tensor.classes, tensor.number)
    return any(mark is not None for mark in marks)


def _identity(value: Instance | List | Dict) -> object:
    return value.attributes if isinstance(value, Instance) else value.cell


def _kind(value: Instance | List | Dict) -> object:
    if isinstance(value, Instance):
        return value.cls, value.outside
    return (
        (value.kind, value.capacity, value.undecided) if isinstance(value, List) else value.factory
    )
