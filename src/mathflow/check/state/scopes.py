"""Name lookup. `Scope.find` is the seam: source files and live objects each fill it their way."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, TypeAlias

from mathflow.check.state.store import UNBOUND, Cell, Store

if TYPE_CHECKING:
    from mathflow.check.state.observations import Context
    from mathflow.check.state.values import Class
    from mathflow.check.syntax.names import Declared

ScopeKind: TypeAlias = Literal["module", "class", "function", "instance"]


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
        # Where what happens in this scope is recorded, if it is that of a running function.
        self.context: Context | None = None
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
        if (cell := self.cells.get(name)) is None:
            cell = self.cells[name] = Cell(self.find(name), self.store, name)
            cell.born = self.born
        return cell

    def get(self, name: str) -> object:
        return self.cell(name).value

    def names(self) -> list[str]:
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
