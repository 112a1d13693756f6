"""Ruling out, from mypy's own trees, the modules that the engine need not even be loaded for.

For the rest, `mathflow.check.relevance` decides, as it does for the command and the editor.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import PurePath

from mypy.nodes import Import, ImportAll, ImportFrom, MypyFile
from mypy.util import correct_relative_import

from mathflow_mypy.internals import Module

# As in `mathflow.check.relevance`, which cannot be imported without the package around it.
PACKAGES = ("mathflow", "tensorflow", "keras", "keras_core")
# A global of each module that imports one of them, however indirectly.
_RELEVANT = "__mathflow_relevant__"


class Relevance:
    def __init__(self) -> None:
        # Modules of an import cycle that were ruled out before their own turn came.
        self._ruled_out: set[MypyFile] = set()

    def decide(self, module: Module) -> bool:
        # What mypy does not follow may hold models, so the engine must look for itself.
        if self._reaches_a_package(module) or module.options.follow_imports in ("skip", "error"):
            module.mark(_RELEVANT)
            return True
        if module.is_in_daemon:
            module.watch(f"{name}.{_RELEVANT}" for name in _imports(module.tree))
        return False

    def _reaches_a_package(self, module: Module) -> bool:
        if module.tree in self._ruled_out:
            self._ruled_out.remove(module.tree)
            return False
        seen, pending = {module.tree}, [module.tree]
        while pending:
            importer = pending.pop()
            for name in _imports(importer):
                tree = module.loaded.get(name)
                if name in PACKAGES:
                    # The engine follows an installed library only if it is written in mathflow.
                    if name == "mathflow" or not is_installed(importer):
                        return True
                elif tree and _RELEVANT in tree.names:
                    return True
                undecided = tree and "__name__" not in tree.names and tree not in self._ruled_out
                if tree and undecided and tree not in seen:
                    seen.add(tree)
                    pending.append(tree)
        self._ruled_out |= seen - {module.tree}
        return False


def is_installed(tree: MypyFile) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(PurePath(tree.path).parts)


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
