"""Making mypy check a module again when any file that the engine read for it has changed.

mypy itself does so only when an interface changes, and a shape can hang on a constant's value or
on a helper's body.
"""

from __future__ import annotations

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from mypy.nodes import ClassDef, Decorator, FuncDef, OverloadedFuncDef, Statement
from mypy.options import Options

from mathflow_mypy.internals import Module

# In the daemon, a global of each module that changes with its source.
_SOURCE = "__mathflow_source__"


class Inputs:
    """The files behind each module's verdict.

    mypy's cache keeps a digest of them, and a list beside that cache says which they are. Should
    the list be lost or damaged, the digests differ and the module is checked again.

    Like mypy's own, its paths start at the working directory. So a project that is copied with its
    cache is held to its own files, and not to those of the original.
    """

    def __init__(self, options: Options) -> None:
        self._folder = Path(options.cache_dir, "mathflow")
        self._shadows = {os.path.realpath(real): copy for real, copy in options.shadow_file or ()}
        self._recorded: dict[str, dict[str, str]] = {}
        # mypy tests its whole cache before it checks anything, and modules share most inputs.
        self._digest_at_start = cache(self.digest)

    def shadowed(self, path: Path) -> Path:
        """Return the file that mypy reads in the place of this one."""
        return Path(self._shadows.get(os.path.realpath(path), path))

    def digest(self, path: Path) -> str:
        try:
            return hashlib.sha256(self.shadowed(path).read_bytes()).hexdigest()
        except OSError:
            return ""

    def announce(self, module: Module) -> None:
        """Forget the module's last check, and let the daemon see whether its source has changed."""
        self._recorded.pop(module.tree.fullname, None)
        if module.is_in_daemon:
            module.mark(_SOURCE, self.digest(Path(module.tree.path)))

    def record(self, module: Module, digests: dict[str, str]) -> None:
        """Keep the digest that each file, by its `key`, had when the engine read it."""
        name = module.tree.fullname
        self._recorded[name] = digests
        if module.is_in_daemon:
            real = set(map(_real_path, digests))
            read = [k for k, tree in module.loaded.items() if _real_path(tree.path) in real]
            marks = [f"{other}.{_SOURCE}" for other in read if other != name]
            module.watch(marks, _functions(name, module.tree.defs))

    def save(self, name: str) -> str | None:
        """Return what mypy's cache is to keep for a module that has just been checked."""
        digests = self._recorded.get(name)
        with suppress(OSError):
            if digests is not None:
                self._folder.mkdir(parents=True, exist_ok=True)
                (self._folder / name).write_text(json.dumps(sorted(digests)))
            elif name in self._listed:
                (self._folder / name).unlink()
        return None if digests is None else _combine(digests)

    def current(self, name: str) -> str | None:
        """Return what mypy's cache must hold for a module, if it is still good."""
        if name not in self._listed:
            return None
        try:
            paths = json.loads((self._folder / name).read_text())
            return _combine({path: self._digest_at_start(Path(path)) for path in paths})
        except (OSError, ValueError, TypeError):
            return "damaged"

    @cached_property
    def _listed(self) -> frozenset[str]:
        try:
            return frozenset(os.listdir(self._folder))
        except OSError:
            return frozenset()


_real_path = cache(os.path.realpath)


def key(path: Path) -> str:
    """Name a file from the working directory. Links stay, as they may come to point elsewhere."""
    try:
        return os.path.relpath(path)
    except ValueError:
        # On Windows, no relative path leads to another drive.
        return str(path)


def _combine(digests: dict[str, str]) -> str:
    return hashlib.sha256(
        json.dumps([_our_version(), sorted(digests.items())]).encode()
    ).hexdigest()


@cache
def _our_version() -> str:
    """Return a digest of mathflow and of Python's version, as another may give another verdict."""
    import mathflow

    digest = hashlib.sha256(sys.version.encode())
    for home in (Path(mathflow.__file__).parent, Path(__file__).parent):
        for file in sorted(home.rglob("*.*")):
            if file.suffix in (".py", ".json", ".toml"):
                digest.update(file.read_bytes())
    return digest.hexdigest()


def _functions(owner: str, block: list[Statement]) -> Iterator[str]:
    for statement in block:
        if isinstance(statement, ClassDef):
            yield from _functions(f"{owner}.{statement.name}", statement.defs.body)
        elif isinstance(statement, FuncDef | Decorator | OverloadedFuncDef):
            yield f"{owner}.{statement.name}"
