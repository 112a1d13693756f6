"""Name lookup. `Scope.find` is the seam: source files and live objects each fill it their way."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from mathflow.check.state.store import UNBOUND, Cell, Store
from mathflow.check.syntax.names import Declared

ScopeKind: TypeAlias = Literal["module", "class", "function", "instance"]
Reads: TypeAlias = "set[tuple[Scope, str]]"
# Among the reads, it says that a scope was asked for its names.
EVERY_NAME = ""
_reads = ContextVar["Reads | None"]("reads", default=None)


@contextmanager
def noting_reads(reads: Reads | None) -> Iterator[None]:
    """Note each name that is looked up in any scope. With None, stop noting them for a while."""
    token = _reads.set(reads)
    try:
        yield
    finally:
        _reads.reset(token)


def note_reads(reads: Reads) -> None:
    """Add the reads of an inner block to those of the block around it."""
    if (outer := _reads.get()) is not None:
        outer |= reads


class Scope:
    def __init__(
        self,
        kind: ScopeKind,
        parent: Scope | None = None,
        store: Store | None = None,
        declared: Declared | None = None,
    ) -> None:
        self.kind = kind
        self.parent = parent
        self.store = store
        self.declared = declared
        self.born = store.clock if store else 0
        self.cells: dict[str, Cell] = {}
        # The class whose body this is.
        self.cls: Class | None = None

    def find(self, name: str) -> object:
        """Return the value of a name that the evaluator has not bound itself."""
        return UNBOUND

    def import_module(self, name: str, level: int = 0) -> object:
        """Return the module that an `import` in this scope names."""
        assert self.parent is not None
        return self.parent.import_module(name, level)

    def defer(self, name: str, value: Callable[[], object]) -> bool:
        """Bind a name to a value that is worked out when it is first read, if this scope can."""
        return False

    def cell(self, name: str) -> Cell:
        if (reads := _reads.get()) is not None:
            reads.add((self, name))
        if (cell := self.cells.get(name)) is None:
            cell = self.cells[name] = Cell(self.find(name), self.store, name)
            cell.born = self.born
        return cell

    def get(self, name: str) -> object:
        return self.cell(name).value

    def names(self) -> list[str]:
        if (reads := _reads.get()) is not None:
            reads.add((self, EVERY_NAME))
        return [name for name, cell in self.cells.items() if cell.value is not UNBOUND]

    def holds(self, name: str) -> bool:
        return name in self.declared.locals if self.declared else self.get(name) is not UNBOUND

    @property
    def module(self) -> Scope:
        return self.parent.module if self.parent else self

    def owner(self, name: str) -> Scope | None:
        """Return the scope in which a read of the name ends; None for a builtin."""
        scope: Scope | None = self
        while scope:
            if scope.declared and name in scope.declared.globals:
                return self.module
            if (scope is self or scope.kind != "class") and scope.holds(name):
                return scope
            scope = scope.parent
        return None


@dataclass(eq=False, slots=True)
class Class:
    name: str
    bases: tuple[object, ...]
    members: Scope
    # The annotations of its body, as in `Function.annotations`.
    fields: dict[str, object] = field(default_factory=dict)
    record: Literal["tuple", "dataclass", "dict"] | None = None
    # The fields that a dataclass's `kw_only` or `KW_ONLY` keeps out of the positional ones.
    keyword_only: frozenset[str] = frozenset()
    # The `Pattern` of each field, once they have been read.
    patterns: dict[str, Any] | None = None
    # The `Pattern` of each attribute that declares sizes, once they have been worked out.
    declared: dict[str, Any] | None = None
    # It is kept for a class with several bases, whose ancestors are reached on many paths.
    _lineage: list[object] = field(default_factory=list, init=False, repr=False)

    def lineage(self) -> list[object]:
        """Return the class and its ancestors, each before its own bases."""
        if self._lineage:
            return self._lineage
        chain: list[object] = [self]
        for base in self.bases:
            chain += base.lineage() if isinstance(base, Class) else [base]
        if len(self.bases) < 2:
            return chain
        self._lineage = [cls for index, cls in enumerate(chain) if cls not in chain[index + 1 :]]
        return self._lineage

    def classes(self) -> Iterator[Class]:
        return iter([cls for cls in self.lineage() if isinstance(cls, Class)])

    def member(self, name: str, after: Class | None = None) -> object:
        classes = list(self.classes())
        for cls in classes[classes.index(after) + 1 if after in classes else 0 :]:
            if (found := cls.members.get(name)) is not UNBOUND:
                return found
        return UNBOUND

    def all_fields(self) -> dict[str, tuple[object, Class]]:
        classes = reversed(list(self.classes()))
        return {name: (hint, cls) for cls in classes for name, hint in cls.fields.items()}

    @property
    def record_kind(self) -> str | None:
        return next((cls.record for cls in self.classes() if cls.record), None)
