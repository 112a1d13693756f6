"""Enumerations. A member that is also an int or a string stands for that plain value."""

from __future__ import annotations

from dataclasses import dataclass

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject, Member
from mathflow.check.state.scopes import Class
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import External, Function, Invocation, Value
from mathflow.check.stubs.registry import implements
from mathflow.ops.values import Unknown

_PLAIN_BASES = {"enum.IntEnum", "enum.StrEnum", "builtins.int", "builtins.str"}


@dataclass(frozen=True, eq=False)
class Enumeration(LibraryObject):
    members: dict[str, Value]

    def attribute(self, ev: Evaluator, name: str) -> Value:
        return self.members.get(name, UNBOUND)

    def items(self, ev: Evaluator) -> tuple[Value, ...]:
        return tuple(dict.fromkeys(self.members.values()))

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        for member in self.members.values():
            if call.args in ((member,), (getattr(member, "value", member),)):
                return member
        return NotImplemented


@implements("Enumeration.__getitem__")
def _by_name(ev: Evaluator, call: Invocation, enumeration: Enumeration, name: Value) -> Value:
    return (
        enumeration.members.get(name, NotImplemented) if isinstance(name, str) else NotImplemented
    )


@implements("enum.auto")
def _auto(ev: Evaluator, call: Invocation) -> Value:
    return External("enum.auto")


def of_class(cls: Class) -> Value:
    """Return what a class statement with an enumeration among its bases defines."""
    bases = {base.name for base in cls.bases if isinstance(base, External)}
    members: dict[str, Value] = {}
    last = 0
    for name in cls.members.names():
        value = cls.members.get(name)
        if isinstance(value, Function) or name.startswith("_"):
            continue
        if value == External("enum.auto"):
            value = name.lower() if "enum.StrEnum" in bases else last + 1
        if not isinstance(value, int | float | str | tuple) or any("Flag" in b for b in bases):
            return Unknown()
        last = value if isinstance(value, int) else last
        members[name] = value if bases & _PLAIN_BASES else Member(cls.name, value, name)
    return Enumeration(members)
