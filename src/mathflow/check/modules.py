"""A module's globals, which the evaluator works out by running its top level on types."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Protocol

from mathflow import limits
from mathflow.check import stubs
from mathflow.check.cell_verdicts import CellVerdicts
from mathflow.check.evaluator import Evaluator, Session
from mathflow.check.expansion import Expansion
from mathflow.check.locating import module_file
from mathflow.check.semantics import containers
from mathflow.check.state.frames import Frame
from mathflow.check.state.observations import Context
from mathflow.check.state.scopes import Class, Scope, noting_reads
from mathflow.check.state.store import UNBOUND, Store
from mathflow.check.state.values import Dict, External, Function, List, Module, Subscripted, Value
from mathflow.check.syntax import names
from mathflow.check.syntax.notebook import Notebook
from mathflow.check.syntax.source import Source, Unreadable, deep_recursion
from mathflow.ops.values import Scalar, Unknown
from mathflow.shapes.conditions import flag
from mathflow.shapes.size import Size

_ORDINARY_STEPS = 1_000
# The values that no code changes in place.
_SETTLED = (Function, Class, External, Module, Subscripted, Size, int, float, str)


class Loader(Session, Protocol):
    """What a module needs of the project that it belongs to."""

    expansions: dict[Function, Expansion | None]
    faults: list[Exception]

    def load(self, path: Path) -> FileScope: ...
    def locate(self, name: str, level: int, importer: str) -> Path | None: ...
    def evaluator(self, bottom: Frame) -> Evaluator: ...


class FileScope(Scope):
    """A module's globals. Its top level is evaluated when the first of them is read."""

    def __init__(self, project: Loader, source: Source) -> None:
        super().__init__("module", store=Store())
        self.project, self.source = project, source
        # The evaluation of its top level, once that has begun.
        self.top_level: Evaluator | None = None
        # Each `def` that has been seen to run, from the most telling of the times that it did.
        self.functions: dict[ast.AST, tuple[int, Function]] = {}
        # The plain statements and functions that were not read to their end, with the cause.
        self.unfinished: dict[ast.AST, Exception] = {}
        # The modules whose names it has read.
        self.uses: set[FileScope] = set()
        self._deferred: dict[str, Callable[[], Value]] = {}
        self._starred: list[Callable[[], Value]] = []
        self._sought: set[str] = set()
        self._long_runs = 0

    def run(self) -> None:
        if self.top_level:
            return
        frame = Frame(self.source, self, Context(None, native=True))
        ev = self.top_level = self.project.evaluator(frame)
        # A proof may be the first to ask for a global, and has read no more than that one.
        with deep_recursion(), noting_reads(None):
            self._run_top_level(ev, self.source.tree.body)
            self._forget_what_changes()
        self._forget_expansions()

    def _run_top_level(self, ev: Evaluator, statements: Iterable[ast.stmt]) -> None:
        def run(statement: ast.stmt) -> None:
            start = ev.checkpoint()
            if not ev.run([statement]) and not ev.failed_since(start):
                # It raises, or asserts what the checker takes for false. The rest may never run.
                ev.solver.position = start.position.under(flag())

        path = ev.solver.position.path
        for statement in statements:
            self.run_plain(ev, partial(run, statement), statement)
            if statement in self.unfinished:
                self._forget_after(ev, statement)
        # A notebook's next cell runs however this one has ended.
        ev.solver.position = ev.solver.position._replace(path=path)

    def _forget_after(self, ev: Evaluator, unfinished: ast.stmt) -> None:
        """Give up on all data, as the rest of a statement that was not read may change any."""
        assigned = names.bound([unfinished])
        for name in assigned | set(self.names()):
            value = self.cell(name).value
            if (
                name in assigned
                or not isinstance(value, _SETTLED)
                or name in self._assigned_globals
            ):
                ev.store.write(self.cell(name), Unknown())

    def run_plain(self, ev: Evaluator, run: Callable[[], object], code: ast.AST) -> None:
        """Run a piece of plain code. Once many have run long, the rest follow no calls."""
        ev.steps = start = limits.PLAIN_STEPS if self._long_runs > limits.PLAIN_FILE_STEPS else 0
        frames, position = ev.frames[:], ev.solver.position
        try:
            run()
        except Exception as caught:
            is_cyclic = isinstance(caught, RecursionError)
            fault = limits.LimitError("data is nested without end") if is_cyclic else caught
            # Nothing in plain code may stop the check, and what was cut short is reported.
            if not isinstance(fault, limits.OutOfSteps | limits.LimitError):
                self.project.faults.append(fault)
            ev.frames[:], ev.solver.position, ev.depth = frames, position, 0
            self.unfinished[code] = fault
        self._long_runs += max(ev.steps - start - _ORDINARY_STEPS, 0)

    def discard(self) -> None:
        """Let go of the records of its run, which would otherwise wait for the cycle collector."""
        if self.top_level:
            self.top_level.log, self.top_level.frames = [], []
            self.top_level.store.forget_history()

    def defined(self) -> list[Function]:
        return [function for _, function in self.functions.values()]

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

    @cached_property
    def _assigned_globals(self) -> set[str]:
        walked = ast.walk(self.source.tree) if "global " in self.source.text else ()
        return {name for node in walked if isinstance(node, ast.Global) for name in node.names}

    def _forget_what_changes(self) -> None:
        """Give up on globals that functions assign, and on containers that they will fill."""
        assigned = self._assigned_globals
        for name in assigned | set(self.names()):
            value = self.get(name)
            if name in assigned or (isinstance(value, List | Dict) and not containers.parts(value)):
                self.cell(name).value = Unknown()

    def defer(self, name: str, value: Callable[[], object]) -> bool:
        if name == "*":
            self._starred.append(value)
            self.cells = {k: cell for k, cell in self.cells.items() if cell.value is not UNBOUND}
            self._override_constants(value)
        else:
            self._deferred[name] = value
            self.cells.pop(name, None)
        return True

    def _override_constants(self, star: Callable[[], object]) -> None:
        """Follow `from local_settings import *`, which replaces the defaults above it."""
        constants = [k for k, c in self.cells.items() if isinstance(c.value, int | str | tuple)]
        module = star() if constants else None
        if isinstance(module, Module):
            constants = [k for k in constants if module.scope.get(k) is not UNBOUND]
        elif isinstance(module, External) and (
            (top := module.name.partition(".")[0]) == "tf" or stubs.is_library(top)
        ):
            return
        for name in constants:
            assert self.store is not None
            self.store.write(self.cell(name), Unknown())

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
        child = module_file(path.parent, [name]) if path.name == "__init__.py" else None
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

    @property
    def changes_others(self) -> bool:
        """Tell whether its top level has written to the objects of other modules."""
        assert self.store is not None
        return any(cell.store is not self.store for cell in self.store.changes(0))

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

    def __init__(self, project: Loader, source: Notebook) -> None:
        super().__init__(project, source)
        self._verdicts = CellVerdicts(project, self.is_replaced)

    def _run_top_level(self, ev: Evaluator, statements: Iterable[ast.stmt]) -> None:
        for _, cell in groupby(statements, lambda node: self.source.place(node.lineno)[0]):
            super()._run_top_level(ev, cell)
            called = self._forget_expansions()
            self._verdicts.after_cell(self.defined(), called)
            self._forget_expansions()
        self._verdicts.after_last_cell()

    def expansion_of(self, function: Function) -> Expansion | None:
        return self._verdicts.get(function) or super().expansion_of(function)

    def is_replaced(self, function: Function) -> bool:
        defined = function.scope.cls or function
        current = self.get(defined.name)
        at_the_top = (function.scope.parent if function.scope.cls else function.scope) is self
        return at_the_top and isinstance(current, Function | Class) and current is not defined
