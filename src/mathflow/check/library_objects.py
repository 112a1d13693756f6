"""The base of the objects that stubs make, such as a tape or a Keras layer."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from mathflow.check.evaluator import Evaluator
from mathflow.check.state.joins import Joinable
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Instance, Invocation, Value
from mathflow.ops.literals import Repeated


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
