"""The base of the objects that stubs make, such as a tape or a Keras layer."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field, replace
from typing import Self

from mathflow.check.evaluator import Evaluator
from mathflow.check.state.joins import Joinable, Joiner
from mathflow.check.state.store import UNBOUND, Cell
from mathflow.check.state.values import Instance, Invocation, Value
from mathflow.ops.literals import Repeated
from mathflow.ops.values import Unknown
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor


class LibraryObject(Joinable):
    """An object of a library that the evaluator knows, such as a tape or a Keras layer."""

    def attribute(self, ev: Evaluator, name: str) -> Value:
        return UNBOUND

    def assign(self, ev: Evaluator, name: str, value: Value) -> None:
        """Follow `self.name = value`."""

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        return NotImplemented

    def is_instance(self, name: str) -> bool | None:
        """Tell whether it is of the library's class that has this name, if that is known."""
        return None

    def as_member(self, instance: Instance) -> Value:
        """Return this member of a class as it reads through an instance."""
        return self

    def forget(self, ev: Evaluator) -> None:
        """Give up on what unseen code may have changed of it."""

    def escape(self) -> tuple[Value, ...]:
        """Learn that unseen code has it, and return the values which that code can reach by it."""
        return ()

    def items(self, ev: Evaluator) -> tuple[Value, ...] | Repeated | None:
        """Return what iterating gives, if that is known."""
        return None

    def numbered(self) -> Value:
        """Return what `enumerate` makes of it, if that keeps more than `items` would."""
        return None

    def ends(self, ev: Evaluator, node: ast.AST) -> tuple[Value, Value] | None:
        """Return its first and its last item, where more is known of them than of any item."""
        return None

    def iterator(self, ev: Evaluator) -> Value:
        """Return what `iter` makes of it, if that keeps more than `items` would."""
        return None


@dataclass(frozen=True, eq=False)
class Mutable(LibraryObject):
    """An object with a tuple of state that changes in place, and joins as a list's items do."""

    cell: Cell

    @property
    def is_forgotten(self) -> bool:
        return not isinstance(self.cell.value, tuple)

    def state(self, length: int) -> tuple[Value, ...]:
        held = self.cell.value
        return held if isinstance(held, tuple) else (Unknown(),) * length

    def assign(self, ev: Evaluator, name: str, value: Value) -> None:
        self.forget(ev)

    def forget(self, ev: Evaluator) -> None:
        ev.store.mutate(self.cell, Unknown())

    def share(self) -> None:
        if self.cell.store:
            self.cell.store.summaries.add(self.cell)

    def join(self, other: Self, joiner: Joiner) -> Mutable | None:
        if UNBOUND in (self.cell.value, other.cell.value):
            return None
        state = joiner.contents(self.cell.value, other.cell.value)
        is_covered = state is self.cell.value and joiner.condition is None
        joined = self if is_covered else replace(self, cell=joiner.store.new(state))
        joiner.store.may_alias(self.cell, other.cell, joined.cell)
        return joined


class ArrayLike(LibraryObject):
    """An object that NumPy and TensorFlow read as an array, such as a table or a picture."""

    def as_array(self) -> Tensor:
        raise NotImplementedError

    def with_rows(self, ev: Evaluator, rows: Size) -> Value:
        """Return a copy that has only some of the rows."""
        return Unknown()

    def operate(self, ev: Evaluator, name: str, call: Invocation) -> Value:
        """Apply an operator, of which this is one operand."""
        return Unknown()


@dataclass(frozen=True)
class Member(LibraryObject):
    """A member of an enumeration."""

    enumeration: str
    value: Value
    name: str = field(compare=False)

    def attribute(self, ev: Evaluator, name: str) -> Value:
        return {"name": self.name, "value": self.value}.get(name, UNBOUND)


@dataclass(frozen=True)
class Field(LibraryObject):
    """What `dataclasses.field` returns."""

    default: Value = UNBOUND
    factory: Value = UNBOUND
    init: bool = True
    keyword_only: bool = False
