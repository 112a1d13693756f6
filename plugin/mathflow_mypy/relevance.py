"""Telling, from mypy's own trees and without reading a file, which modules can reach a model."""

from __future__ import annotations

from collections.abc import Iterator

from mypy.nodes import Import, ImportAll, ImportFrom, MypyFile
from mypy.util import correct_relative_import

from mathflow_mypy.internals import Module

# A global of each module that imports mathflow, however indirectly.
_RELEVANT = "__mathflow_relevant__"


class Relevance:
    def __init__(self) -> None:
        # Modules of an import cycle that were ruled out before their own turn came.
        self._ruled_out: set[MypyFile] = set()

    def decide(self, module: Module) -> bool:
        # What mypy does not follow may hold models, so the engine must look for itself.
        if self._reaches_mathflow(module) or module.options.follow_imports in ("skip", "error"):
            module.mark(_RELEVANT)
            return True
        if module.is_in_daemon:
            module.watch(f"{name}.{_RELEVANT}" for name in _imports(module.tree))
        return False

    def _reaches_mathflow(self, module: Module) -> bool:
        if module.tree in self._ruled_out:
            self._ruled_out.remove(module.tree)
            return False
        seen, pending = {module.tree}, [module.tree]
        while pending:
            for name in _imports(pending.pop()):
                tree = module.loaded.get(name)
                if name == "mathflow" or (tree and _RELEVANT in tree.names):
                    return True
                undecided = tree and "__name__" not in tree.names and tree not in self._ruled_out
                if tree and undecided and tree not in seen:
                    seen.add(tree)
                    pending.append(tree)
        self._ruled_out |= seen - {module.tree}
        return False


def _imports(tree: MypyFile) -> Iterator[str]:
    """Yield each name that an import of the module may mean as a module."""
    for statement in tree.imports:
        if isinstance(statement, Import):
            names = [name for name, _ in statement.ids]
        elif isinstance(statement, ImportFrom | ImportAll):
            is_package = tree.is_package_init_file()
            owner, _ = correct_relative_import(
                tree.fullname, statement.relative, statement.id, is_package
            )
            members = statement.names if isinstance(statement, ImportFrom) else []
            names = [owner, *(f"{owner}.{name}" for name, _ in members)]
        else:
            continue
        for name in names:
            while name:
                yield name
                name = name.rpartition(".")[0]
