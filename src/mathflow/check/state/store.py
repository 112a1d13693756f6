"""All mutable state of the evaluated program, with a journal so that branches can be undone."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias


class _Unbound:
    def __repr__(self) -> str:
        return "unbound"


UNBOUND = _Unbound()


class Cell:
    """A variable, an attribute, or the contents of a list or dict."""

    __slots__ = ("born", "name", "rebound", "store", "value")

    def __init__(self, value: object = UNBOUND, store: Store | None = None, name: str = "") -> None:
        self.value = value
        # The evaluation that made it; None if it mirrors a live object.
        self.store = store
        # Set for a variable or an attribute.
        self.name = name
        # The journal's clock when its scope or its container came to be.
        self.born = store.clock if store else 0
        # The variable was assigned more than once.
        self.rebound = False


Changes: TypeAlias = dict[Cell, object]


class Store:
    def __init__(self) -> None:
        self._journal: list[tuple[Cell, object]] = []
        self.clock = 0
        # State that belongs to no scope, such as the global settings of a library.
        self.program: dict[str, Cell] = {}

    def program_cell(self, key: str, initial: Callable[[], object]) -> Cell:
        if key not in self.program:
            cell = self.program[key] = Cell(initial(), self, key)
            cell.born = 0
        return self.program[key]

    def tick(self) -> int:
        """Return a time that is later than the birth of every cell so far."""
        self.clock += 1
        return self.clock

    def new(self, value: object) -> Cell:
        cell = Cell(store=self)
        self.write(cell, value)
        return cell

    def write(self, cell: Cell, value: object) -> None:
        self._journal.append((cell, cell.value))
        cell.value = value

    def mark(self) -> int:
        return len(self._journal)

    def before(self, mark: int) -> Changes:
        """Return what each cell written since the mark held at the mark."""
        return dict(reversed(self._journal[mark:]))

    def changes(self, mark: int) -> Changes:
        return {cell: cell.value for cell, _ in self._journal[mark:]}

    def rewind(self, mark: int) -> None:
        while len(self._journal) > mark:
            cell, value = self._journal.pop()
            cell.value = value

    def is_older(self, cell: Cell, time: int) -> bool:
        return cell.store is not self or cell.born < time

    def restore_outside(self) -> None:
        """Undo the writes to objects that other evaluations share."""
        for cell, value in self.before(0).items():
            if cell.store is not self:
                cell.value = value
