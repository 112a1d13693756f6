"""The source files of one check, each read once however many others import it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path

from mathflow import limits
from mathflow.check import locating
from mathflow.check.ambient import Ambient
from mathflow.check.contracts import instances
from mathflow.check.evaluator import Evaluator, Mode
from mathflow.check.modules import FileScope, NotebookScope
from mathflow.check.overrides import Overrides
from mathflow.check.relevance import PACKAGES, Relevance
from mathflow.check.session import BaseSession
from mathflow.check.state.scopes import Class
from mathflow.check.state.switches import Switch
from mathflow.check.state.values import Function, Instance, Value
from mathflow.check.syntax import names
from mathflow.check.syntax.notebook import Notebook
from mathflow.check.syntax.source import Source, Unreadable


class Project(BaseSession):
    """The source files of one check. `roots` are searched for modules after the importer's own."""

    def __init__(
        self, roots: Iterable[Path] = (), scope: str = "all", reuses_proofs: bool = False
    ) -> None:
        super().__init__(reuses_proofs)
        self.scope = scope
        self.roots = [*roots, Path.cwd(), Path.cwd() / "src"]
        # Faults of our own in reading plain code, which cost only what that code could have told.
        self.faults: list[Exception] = []
        # By real path. Many a source is only searched, and so never gets a scope.
        self._sources: dict[str, Source] = {}
        self._files: dict[str, FileScope] = {}
        self._examples: dict[Class, tuple[tuple[bool, bool], Instance]] = {}
        self._located = cache(self._locate)
        self.uses_mathflow = Relevance(PACKAGES["models"], self._text, self.locate)
        self.is_relevant = Relevance(PACKAGES[scope], self._text, self.locate)
        self._ambient = Ambient(self, self._text, self.unsaved)
        self.overrides = Overrides(self.roots, self.unsaved)
        self._checked: FileScope | None = None
        self._imported: set[FileScope] = set()
        self._from_folder = cache(partial(locating.search, self.roots))
        self._real_paths: dict[Path, str] = {}

    def read(self, path: Path) -> Source:
        if path.suffix.lower() == ".ipynb":
            return Notebook.read(path)
        of_a_folder = path.name == "__init__.py" and os.path.isdir(path.parent)
        if of_a_folder and not os.path.exists(path):
            return Source(str(path), "")
        return Source.read(path)

    def unsaved(self, file: str) -> str | None:
        """Return the code that stands in for the file with this real path, in searches by name."""
        return None

    def load(self, path: Path) -> FileScope:
        key = self._real_path(path)
        if key not in self._files:
            if isinstance(source := self._source(path), Notebook):
                self._files[key] = NotebookScope(self, source)
            else:
                self._files[key] = FileScope(self, source)
        return self._files[key]

    def begin(self, path: Path) -> FileScope:
        """Load the next file to check."""
        self.release()
        self._checked = self.load(path)
        return self._checked

    def release(self) -> None:
        """Let go of what only the file that was checked last needed."""
        if last := self._checked:
            used = last.dependencies()
            self._imported |= used
            is_imported = last in self._imported
            if any(scope.changes_others for scope in (last, *used)):
                # Its verdict must not depend on which files were checked before it.
                self._drop({last, *self._imported})
            elif not is_imported:
                self._drop({last})
            if not is_imported:
                del self._sources[self._real_path(Path(last.source.path))]
        self._checked = None

    def start_over(self, changed: set[str], keep_modules: bool) -> None:
        """Get ready to check a file again, after those with these real paths have changed."""
        self._drop({s for s in self._files.values() if s is self._checked or not keep_modules})
        self._checked = None
        self.faults.clear()
        for file in changed:
            self._sources.pop(file, None)
        for path in [path for path, file in self._real_paths.items() if file in changed]:
            for relevance in (self.uses_mathflow, self.is_relevant, self._ambient.may_set):
                relevance.refresh(path)

    def has_left_traces(self) -> bool:
        """Tell whether what is known of some module depends on a file that it does not import."""
        is_imported = any(self._checked in scope.uses for scope in self._files.values())
        changes = any(scope.top_level and scope.changes_others for scope in self._files.values())
        gave_an_example = any(
            cls.members.module is not self._checked
            and example.attributes.store is not cls.members.store
            for cls, (_, example) in self._examples.items()
        )
        return is_imported or changes or gave_an_example

    def _drop(self, scopes: set[FileScope]) -> None:
        self._imported -= scopes
        for scope in scopes:
            scope.discard()
            self._files.pop(self._real_path(Path(scope.source.path)), None)
        for function in [f for f in self.expansions if f.scope.module in scopes]:
            del self.expansions[function]
        for function in [f for f in self.proofs if f.scope.module in scopes]:
            del self.proofs[function]
        for cls in [cls for cls in self._examples if cls.members.module in scopes]:
            del self._examples[cls]

    def _real_path(self, path: Path) -> str:
        if (real := self._real_paths.get(path)) is None:
            real = self._real_paths[path] = os.path.realpath(path)
        return real

    def _source(self, path: Path) -> Source:
        if (key := self._real_path(path)) not in self._sources:
            self._sources[key] = self.read(path)
        return self._sources[key]

    def _text(self, path: Path) -> str:
        try:
            return self._source(path).text
        except Unreadable:
            return ""

    def locate(self, name: str, level: int, importer: str) -> Path | None:
        return self._located(name, level, importer)

    def _locate(self, name: str, level: int, importer: str) -> Path | None:
        return self._from_folder(name, level, os.path.dirname(importer))

    def switch_at_start(self, switch: Switch, ev: Evaluator) -> Value:
        if not isinstance(module := ev.frames[0].scope.module, FileScope):
            return switch.default
        at_the_top = ev is module.top_level
        return (self._ambient.before if at_the_top else self._ambient.after)(switch, module)

    def defined(self, function: Function, ev: Evaluator, promoted: bool = False) -> None:
        home = function.scope.module
        if isinstance(home, FileScope) and Mode.SETUP not in ev.mode:
            # A closure says most when a real call made it, and least when its maker ran on guesses.
            rank = len([frame for frame in ev.frames if frame.site]) + promoted * limits.CALL_DEPTH
            if rank > home.functions.get(function.node, (-1, function))[0]:
                home.functions[function.node] = rank, function

    def constructed(self, instance: Instance, ev: Evaluator) -> None:
        members = (c.members.get(k) for c in instance.cls.classes() for k in c.members.names())
        has_models = any(isinstance(m, Function) and m.role == "model" for m in members)
        if not instance.outside or not has_models:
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
