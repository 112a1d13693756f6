"""What importers override of a module: globals, as in `config.SIZE = 64`, defaults and classes.

That is found by name in the text of the files nearby, none of which is run.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mathflow.check.modules import FileScope
from mathflow.check.state.scopes import Class, Scope
from mathflow.check.state.store import Cell
from mathflow.check.state.values import Dict, Instance, List
from mathflow.check.syntax import neighbours

_CHANGE = re.compile(
    r"""\.(?<!\bself\.)(\w+)\ *[-+*/]*=(?!=)                     # owner.NAME = ...
    | \b(\w+)(?:\[[^\]\n]*\])+\ *[-+*/]*=(?!=)                   # NAME[key] = ...
    | \b(\w+)(?:\.__dict__|\))?\.(?:update|append|extend)\(      # vars(NAME).update(...)
    | \b(?:setattr|patch|patch\.object)\((?:[\w.]+,\ *)?["'][\w.]*?(\w+)["']
    | \bsetattr\([\w.]*?(\w+),\ *\w                              # setattr(NAME, key, ...)
    """,
    re.VERBOSE,
)
_IMPORT = re.compile(r"^.*\bimport\b.*", re.MULTILINE)
_CALL = re.compile(r"\b\w+\((?!\))")
_BASES = re.compile(r"\bclass \w+\(([^)]*)")


class _File(NamedTuple):
    imports: set[str]
    changes: set[str]
    # The functions and classes that it calls with arguments.
    calls: set[str]
    bases: set[str]


class Overrides:
    def __init__(self, roots: Iterable[Path], unsaved: neighbours.Unsaved) -> None:
        self._roots = list(roots)
        self.neighbours = neighbours.Neighbours(_searched, unsaved)
        self._under = cache(lambda top: list(neighbours.folders_under(top)))

    def cells(self, checked: FileScope) -> Iterator[Cell]:
        """Yield what other files change of a module, and of those that it has read from."""
        for module in (checked, *checked.dependencies()):
            changes = set[str]().union(*(f.changes for f in self._importers(module, checked)))
            yield from _named(module, changes, every=_name(module) in changes)

    def is_given_arguments(self, module: FileScope, name: str) -> bool:
        """Callers are looked for in the whole project, as a package may hand the name on."""
        path = Path(module.source.path).resolve()
        above = list(self._folders(path))
        return any(
            name in file.calls and file.imports & {name, _name(module)}
            for folder in (*above, *self._under(above[-1]))
            for file in self._others(folder, path)
        )

    def changes(self, module: FileScope) -> set[str]:
        return set[str]().union(*(file.changes for file in self._importers(module, module)))

    def bases(self, module: FileScope) -> set[str]:
        return set[str]().union(*(file.bases for file in self._importers(module, module)))

    def _importers(self, module: FileScope, checked: FileScope) -> Iterator[_File]:
        """Yield the files near the checked one that seem to import a module."""
        if Path(module.source.path).suffix == ".ipynb":
            return
        path, name = Path(checked.source.path).resolve(), _name(module)
        for folder in self._folders(path):
            yield from (file for file in self._others(folder, path) if name in file.imports)

    def _others(self, folder: Path, checked: Path) -> Iterator[_File]:
        own = checked.name if folder == checked.parent else None
        return (file for name, file in self.neighbours.within(folder).items() if name != own)

    def _folders(self, path: Path) -> Iterator[Path]:
        """Yield a file's folder, and those above it from which it may be imported."""
        roots = [root.resolve() for root in self._roots]
        for folder in path.parents:
            yield folder
            is_package = (folder / "__init__.py").exists()
            if not is_package and not any(root in folder.parents for root in roots):
                return


def _name(module: FileScope) -> str:
    path = Path(module.source.path)
    return path.parent.name if path.stem == "__init__" else path.stem


def _named(scope: Scope, changes: set[str], every: bool, depth: int = 2) -> Iterator[Cell]:
    """Yield the variables with these names, and such attributes of the objects that they hold."""
    for name, cell in scope.cells.items():
        value = cell.value
        is_changed = name in changes or (every and isinstance(value, int | float | str | tuple))
        if isinstance(value, Instance) and depth:
            yield from _named(value.attributes, changes, name in changes, depth - 1)
            yield from _named(value.cls.members, changes, name in changes, depth - 1)
        elif isinstance(value, Class) and depth:
            yield from _named(value.members, changes, name in changes, depth - 1)
        elif isinstance(value, List | Dict) and (is_changed or every):
            yield value.cell
        if is_changed:
            yield cell


def _searched(text: str) -> _File:
    return _File(*(_words(pattern, text) for pattern in (_IMPORT, _CHANGE, _CALL, _BASES)))


def _words(pattern: re.Pattern[str], text: str) -> set[str]:
    return set(re.findall(r"\w+", " ".join(map("".join, pattern.findall(text)))))
