"""Finding the file of an imported module, without importing anything."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from mathflow.check import stubs

_OUR_HOME = Path(__file__).parents[2]


# What lies beside an installed package is not its own, and is read only if it uses mathflow.
_INSTALLED = ("site-packages", "dist-packages")


def search(roots: list[Path], name: str, level: int, start: str) -> Path | None:
    """Return the file of a module that is the user's, or that is written in mathflow."""
    parts, folder = name.split(".") if name else [], Path(os.path.abspath(start))
    if level:
        base = [folder, *folder.parents][level - 1 : level]
        return module_file(base[0], parts) if base else None
    if name == "mathflow.nn":
        return module_file(_OUR_HOME, parts)
    if stubs.is_library(parts[0]):
        return None
    top = next(
        (f for f in (folder, *folder.parents) if not os.path.isfile(f / "__init__.py")), folder
    )
    nearby = [top, folder, *roots, top.parent, top.parent / "src"]
    for root in nearby:
        if root.name in _INSTALLED and not folder.is_relative_to(root / parts[0]):
            continue
        if (found := module_file(root, parts)) and (
            os.path.isfile(found) or root is not top.parent
        ):
            return found
    installed = (module_file(Path(root), parts) for root in sys.path if root)
    return next((file for file in installed if file and _mentions_us(file)), None)


def module_file(root: Path, parts: list[str]) -> Path | None:
    """Return a module's file. For a folder without `__init__.py`, that is where it would be."""
    # Unlike `Path`'s, these tests never raise, whatever the name or the folder's permissions.
    folder = os.path.join(root, *parts)
    package = os.path.join(folder, "__init__.py")
    if parts and os.path.isfile(folder + ".py") and not os.path.isfile(package):
        return Path(folder + ".py")
    return Path(package) if os.path.isdir(folder) else None


def _mentions_us(file: Path) -> bool:
    """Tell whether an installed module, or one beside it in its package, uses mathflow."""
    files = file.parent.glob("*.py") if file.name == "__init__.py" else [file]
    try:
        return any(b"mathflow" in candidate.read_bytes() for candidate in files)
    except OSError:
        return False
