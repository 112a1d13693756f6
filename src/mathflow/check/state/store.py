"""All mutable state of the evaluated program, with a journal so that branches can be undone."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from mathflow.ops.values import Unknown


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
        self._histories: list[dict[Cell, list[object]]] = []
        # The containers, and the scopes of instances, that may be one object because paths met.
        self._aliases: dict[object, set[object]] = {}
        # The containers that each stand for many, as the item of a list of unknown length does.
        self.summaries: set[Cell] = set()
        # The variables and attributes that unseen code may assign at any time.
        self.volatile: set[Cell] = set()
        # The attributes that only some paths have assigned.
        self.optional: set[Cell] = set()
        # The attributes that a proof took from their annotations, whatever the instance held.
        self.overridden: set[Cell] = set()
        # When each tensor that is surely a new object was made, by its id. Tapes ask for this.
        self.births: dict[int, tuple[object, int]] = {}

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
        for history in self._histories:
            history.setdefault(cell, [cell.value]).append(value)
        cell.value = value

    def assign(self, cell: Cell, value: object) -> None:
        """Write a variable or an attribute, as the program does."""
        self.write(cell, Unknown() if cell in self.volatile else value)

    def mutate(self, cell: Cell, contents: object) -> None:
        """Change a container in place, and give up on those that may be the same object."""
        for other in self.aliases(cell):
            if isinstance(other, Cell) and not isinstance(other.value, Unknown | _Unbound):
                self.write(other, Unknown())
        self.write(cell, Unknown() if cell in self.summaries else contents)

    def aliases(self, place: object) -> list[object]:
        return [other for other in self._aliases.get(place, ()) if other is not place]

    def may_alias(self, *places: object) -> None:
        largest, *others = sorted(
            (self._aliases.setdefault(place, {place}) for place in places), key=len, reverse=True
        )
        for group in others:
            if group is not largest:
                largest |= group
                self._aliases.update(dict.fromkeys(group, largest))

    @contextmanager
    def recording(self, history: dict[Cell, list[object]]) -> Iterator[None]:
        """Collect every value that each written cell has, also on the paths that are undone."""
        self._histories.append(history)
        try:
            yield
        finally:
            self._histories.pop()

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

    def forget_history(self) -> None:
        self._journal, self.births = [], {}

    def is_older(self, cell: Cell, time: int) -> bool:
        return cell.store is not self or cell.born < time

    def restore_outside(self) -> None:
        """Undo the writes to objects that other evaluations share."""
        for cell, value in self.before(0).items():
            if cell.store is not self:
                cell.value = value
