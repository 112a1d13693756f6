"""Name lookup in source files: finding modules, and running their top level without running it."""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import groupby
from pathlib import Path

from mathflow import limits
from mathflow.check import stubs
from mathflow.check.cell_verdicts import CellVerdicts
from mathflow.check.contracts import instances
from mathflow.check.evaluator import Evaluator, Mode
from mathflow.check.expansion import Expansion
from mathflow.check.proving import BaseSession
from mathflow.check.semantics import containers
from mathflow.check.state.findings import Finding
from mathflow.check.state.frames import Frame
from mathflow.check.state.observations import Context
from mathflow.check.state.scopes import Class, Scope
from mathflow.check.state.store import UNBOUND, Store
from mathflow.check.state.values import Dict, External, Function, Instance, List, Module, Value
from mathflow.check.syntax import names
from mathflow.check.syntax.notebook import Notebook
from mathflow.check.syntax.source import Source, Unreadable, deep_recursion
from mathflow.ops.values import Scalar, Unknown

_OUR_HOME = Path(__file__).parents[2]
# What lies beside an installed package is not its own, and is read only if it uses mathflow.
_INSTALLED = ("site-packages", "dist-packages")
_ORDINARY_STEPS = 1_000
_IMPORT = re.compile(
    r"^[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(\([^)]*|.*)", re.MULTILINE
)


class FileScope(Scope):
    """A module's globals. Its top level is evaluated when the first of them is read."""

    def __init__(self, project: Project, source: Source) -> None:
        super().__init__("module", store=Store())
        self.project, self.source = project, source
        self.findings: list[Finding] = []
        # Each `def` that has been seen to run, from the most telling of the times that it did.
        self.functions: dict[ast.AST, tuple[int, Function]] = {}
        # The plain statements and functions that were not read to their end, with the cause.
        self.unfinished: dict[ast.AST, Exception] = {}
        # The modules whose names it has read.
        self.uses: set[FileScope] = set()
        self._deferred: dict[str, Callable[[], Value]] = {}
        self._starred: list[Callable[[], Value]] = []
        self._sought: set[str] = set()
        self._started = False
        self._long_runs = 0

    def run(self) -> None:
        if self._started:
            return
        self._started = True
        ev = self.project.evaluator(Frame(self.source, self, Context(None, native=True)))
        self.findings = ev.findings
        with deep_recursion():
            self._run_top_level(ev, self.source.tree.body)
        self._forget_what_changes()
        self._forget_expansions()

    def _run_top_level(self, ev: Evaluator, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            self.run_plain(ev, partial(ev.run, [statement]), statement)

    def run_plain(self, ev: Evaluator, run: Callable[[], object], code: ast.AST) -> None:
        """Run a piece of plain code. Once many have run long, the rest follow no calls."""
        ev.steps = start = limits.PLAIN_STEPS if self._long_runs > limits.PLAIN_FILE_STEPS else 0
        if fault := self.project.survive(ev, run):
            self.unfinished[code] = fault
        self._long_runs += max(ev.steps - start - _ORDINARY_STEPS, 0)

    def expansion_of(self, function: Function) -> Expansion | None:
        return self.project.expand(function)

    def is_replaced(self, function: Function) -> bool:
        """Tell whether a function is a draft that nothing can call any more."""
        return False

    def _forget_expansions(self) -> list[Function]:
        """Drop those of models that were expanded before all their globals were set. Name them."""
        stale = [
            f for f, done in self.project.expansions.items() if done and f.source is self.source
        ]
        for function in stale:
            del self.project.expansions[function]
        return stale

    def _forget_what_changes(self) -> None:
        """Give up on globals that functions assign, and on containers that they will fill."""
        walked = ast.walk(self.source.tree) if "global " in self.source.text else ()
        assigned = {name for node in walked if isinstance(node, ast.Global) for name in node.names}
        for name in assigned | set(self.names()):
            value = self.get(name)
            if name in assigned or (isinstance(value, List | Dict) and not containers.parts(value)):
                self.cell(name).value = Unknown()

    def defer(self, name: str, value: Callable[[], object]) -> bool:
        if name == "*":
            self._starred.append(value)
            self.cells = {k: cell for k, cell in self.cells.items() if cell.value is not UNBOUND}
        else:
            self._deferred[name] = value
            self.cells.pop(name, None)
        return True

    def get(self, name: str) -> object:
        try:
            self.run()
        except Unreadable:
            return Unknown()
        return super().get(name)

    def find(self, name: str) -> object:
        if load := self._deferred.pop(name, None):
            return load()
        if name in ("__name__", "__file__"):
            return Scalar("string")
        if self._starred and name not in self._sought:
            # Modules may star-import each other.
            self._sought.add(name)
            try:
                if (found := self._from_stars(name)) is not UNBOUND:
                    return found
            finally:
                self._sought.remove(name)
        path = Path(self.source.path)
        child = _module_file(path.parent, [name]) if path.name == "__init__.py" else None
        return self._use(child) if child else UNBOUND

    def _from_stars(self, name: str) -> object:
        for star in reversed(self._starred):
            match star():
                case Module(scope) if scope is not self:
                    asked_before = name in scope.cells
                    if (found := scope.get(name)) is not UNBOUND:
                        return found
                    if not asked_before:
                        # In a cycle it may yet get the name from this module.
                        scope.cells.pop(name, None)
                case External(module) if stubs.exports(module, name):
                    return stubs.imported(self, module, name)
        return UNBOUND

    def import_module(self, name: str, level: int = 0) -> object:
        path = self.project.locate(name, level, self.source.path)
        return self._use(path) if path else Unknown() if level else stubs.module(name)

    def _use(self, path: Path) -> Value:
        try:
            scope = self.project.load(path)
        except Unreadable:
            return Unknown()
        self.uses.add(scope)
        return Module(scope)

    def dependencies(self) -> set[FileScope]:
        """Return every other module that has had a part in what is known of this one."""
        found, pending = {self}, [self]
        while pending:
            new = pending.pop().uses - found
            found |= new
            pending += new
        return found - {self}


class NotebookScope(FileScope):
    """A notebook's globals, which its cells set from top to bottom."""

    source: Notebook

    def __init__(self, project: Project, source: Notebook) -> None:
        super().__init__(project, source)
        self._verdicts = CellVerdicts(project, self.is_replaced)

    def _run_top_level(self, ev: Evaluator, statements: Iterable[ast.stmt]) -> None:
        for _, cell in groupby(statements, lambda node: self.source.place(node.lineno)[0]):
            super()._run_top_level(ev, cell)
            called = self._forget_expansions()
            self._verdicts.after_cell((f for _, f in self.functions.values()), called)
            self._forget_expansions()
        self._verdicts.after_last_cell()

    def expansion_of(self, function: Function) -> Expansion | None:
        return self._verdicts.get(function) or super().expansion_of(function)

    def is_replaced(self, function: Function) -> bool:
        defined = function.scope.cls or function
        current = self.get(defined.name)
        at_the_top = (function.scope.parent if function.scope.cls else function.scope) is self
        return at_the_top and isinstance(current, Function | Class) and current is not defined


class Project(BaseSession):
    """The source files of one check. `roots` are searched for modules after the importer's own."""

    def __init__(self, roots: Iterable[Path] = ()) -> None:
        super().__init__()
        self.roots = [*roots, Path.cwd(), Path.cwd() / "src"]
        # Faults of our own in reading plain code, which cost only what that code could have told.
        self.faults: list[Exception] = []
        self._files: dict[str, FileScope] = {}
        self._examples: dict[Class, tuple[tuple[bool, bool], Instance]] = {}
        self._relevant: dict[Path, bool] = {}
        self.locate = cache(self._locate)
        self._from_folder = cache(self._search)
        self._real_path: Callable[[Path], str] = cache(os.path.realpath)

    def read(self, path: Path) -> Source:
        of_a_folder = path.name == "__init__.py" and os.path.isdir(path.parent)
        if of_a_folder and not os.path.exists(path):
            return Source(str(path), "")
        return Source.read(path)

    def load(self, path: Path) -> FileScope:
        key = self._real_path(path)
        if key not in self._files:
            if path.suffix.lower() == ".ipynb":
                self._files[key] = NotebookScope(self, Notebook.read(path))
            else:
                self._files[key] = FileScope(self, self.read(path))
        return self._files[key]

    def _locate(self, name: str, level: int, importer: str) -> Path | None:
        """Return the file of a module that is the user's, or that is written in mathflow."""
        return self._from_folder(name, level, os.path.dirname(importer))

    def _search(self, name: str, level: int, start: str) -> Path | None:
        parts, folder = name.split(".") if name else [], Path(os.path.abspath(start))
        if level:
            base = [folder, *folder.parents][level - 1 : level]
            return _module_file(base[0], parts) if base else None
        if name == "mathflow.nn":
            return _module_file(_OUR_HOME, parts)
        if stubs.is_library(parts[0]):
            return None
        top = next(
            (f for f in (folder, *folder.parents) if not os.path.isfile(f / "__init__.py")), folder
        )
        nearby = [top, folder, *self.roots, top.parent, top.parent / "src"]
        for root in nearby:
            if root.name in _INSTALLED and not folder.is_relative_to(root / parts[0]):
                continue
            if (found := _module_file(root, parts)) and (
                os.path.isfile(found) or root is not top.parent
            ):
                return found
        installed = (_module_file(Path(root), parts) for root in sys.path if root)
        return next((file for file in installed if file and _mentions_us(file)), None)

    def is_relevant(self, path: Path) -> bool:
        """Tell whether a file mentions mathflow or imports, however indirectly, one that does."""
        seen, pending = {path}, [path]
        while pending:
            file = pending.pop()
            if self._relevant.get(file) is False:
                continue
            try:
                text = self.load(file).source.text
            except Unreadable:
                continue
            if self._relevant.get(file) or "mathflow" in text:
                self._relevant[path] = True
                return True
            new = set(self._imported_files(file, text)) - seen
            seen |= new
            pending += new
        self._relevant |= dict.fromkeys(seen, False)
        return False

    def _imported_files(self, file: Path, text: str) -> Iterator[Path]:
        for dots, module, imported in _IMPORT.findall(text):
            members = re.findall(r"[\w.]*\w", imported)
            for name in [module, *(f"{module}.{name}".strip(".") for name in members)]:
                if (name or dots) and (found := self.locate(name, len(dots), str(file))):
                    yield found

    def survive(self, ev: Evaluator, run: Callable[[], object]) -> Exception | None:
        """Run plain code, of which nothing may stop the check. Return what cut it short."""
        frames, position = ev.frames[:], ev.solver.position
        try:
            run()
        except Exception as fault:
            if not isinstance(fault, limits.OutOfSteps | limits.LimitError):
                self.faults.append(fault)
            ev.frames[:], ev.solver.position, ev.depth = frames, position, 0
            return fault
        return None

    def defined(self, function: Function, ev: Evaluator, promoted: bool = False) -> None:
        home = function.scope.module
        if isinstance(home, FileScope) and Mode.SETUP not in ev.mode:
            # A closure says most when a real call made it, and least when its maker ran on guesses.
            rank = len([frame for frame in ev.frames if frame.site]) + promoted * limits.CALL_DEPTH
            if rank > home.functions.get(function.node, (-1, function))[0]:
                home.functions[function.node] = rank, function

    def constructed(self, instance: Instance, ev: Evaluator) -> None:
        if not instance.outside:
            return
        # An instance says least when the function that made it ran on guesses.
        factory = ev.frames[0].function
        guessed = bool(factory and names.parameters(factory.node.args))
        for cls in instance.cls.classes():
            rank = (cls is instance.cls, not guessed)
            if cls not in self._examples or rank > self._examples[cls][0]:
                self._examples[cls] = rank, instance

    def example_of(self, cls: Class, ev: Evaluator) -> Instance | None:
        """Return an instance that plain code made, if the class does not say what it holds."""
        _, example = self._examples.get(cls, (None, None))
        told = example and example.cls is cls and instances.describes_itself(ev, cls)
        return None if told else example


def _module_file(root: Path, parts: list[str]) -> Path | None:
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
