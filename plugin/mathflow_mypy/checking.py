"""Running the engine on one of mypy's modules, and passing on what it finds."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from mathflow import diagnostics, settings
from mathflow.check import stubs
from mathflow.check.analysis import check_file
from mathflow.check.project import Project
from mathflow.check.syntax.source import Source, deep_recursion
from mathflow.check.tensor_code import TensorCode
from mathflow.diagnostics import Diagnostic
from mathflow_mypy import freshness, rewriting
from mathflow_mypy.freshness import Inputs
from mathflow_mypy.internals import Module
from mathflow_mypy.relevance import is_installed


class MypyProject(Project):
    """The source files as mypy finds and reads them.

    Each module gets a project of its own, so that its verdict never depends on which others
    happened to be checked before it.
    """

    def __init__(self, module: Module, inputs: Inputs, scope: str) -> None:
        super().__init__(map(Path, module.options.mypy_path), scope, reuses_proofs=True)
        self._loaded, self._inputs = module.loaded, inputs
        # The digest of each, by `freshness.key`.
        self.files_read: dict[str, str] = {}

    def read(self, path: Path) -> Source:
        digest = self.files_read[freshness.key(path)] = self._inputs.digest(path)
        return _source(path, self._inputs.shadowed(path), digest) if digest else super().read(path)

    def _locate(self, name: str, level: int, importer: str) -> Path | None:
        tree = None if level else self._loaded.get(name)
        if tree and not tree.is_stub and not stubs.is_library(name.partition(".")[0]):
            path = Path(tree.path)
            if not is_installed(tree):
                return path / "__init__.py" if path.is_dir() else path
        return super()._locate(name, level, importer)


@lru_cache(maxsize=256)
def _source(path: Path, actual: Path, digest: str) -> Source:
    """Parse each version of a file once, however many modules import it."""
    return Source(str(path), Source.read(actual).text)


def check(module: Module, inputs: Inputs) -> None:
    path = Path(module.tree.path)
    # Settings may yet be written in any of these files, and would change the verdict.
    digests = {freshness.key(file): inputs.digest(file) for file in settings.candidate_files(path)}
    project = MypyProject(module, inputs, _scope(module))
    try:
        _check(project, module, path)
    finally:
        inputs.record(module, digests | project.files_read)


def _scope(module: Module) -> str:
    # mypy reports nothing in an installed module, which matters only for the models in it.
    if is_installed(module.tree):
        return "models"
    try:
        return settings.settings_for(Path(module.tree.path)).scope
    except settings.BadSettings as problem:
        module.report("misc", [diagnostics.printable(str(problem))], (1, 0, 1, 0), is_note=False)
        return "models"


def _check(project: Project, module: Module, path: Path) -> None:
    analysis = check_file(project, path)
    if unreadable := [d for d in analysis.diagnostics if d.code == diagnostics.SYNTAX]:
        # mypy has read what this Python cannot, such as newer syntax or the text of `mypy -c`.
        message = f"mathflow could not check this module: {unreadable[0].message}"
        _report(module, replace(unreadable[0], code=diagnostics.UNCHECKED, message=message))
    if analysis.source is None:
        return
    code = TensorCode(project, path, analysis, has_stubs="tensorflow" in module.loaded)
    for diagnostic in analysis.diagnostics:
        if diagnostic.code != diagnostics.REVEAL or diagnostic.span in code.revealed:
            _report(module, diagnostic)
    for span, ignored in code.ignored:
        module.use_ignores(span.line, span.end_line, ignored)
    if code.treatments or project.uses_mathflow(path):
        with deep_recursion():
            rewriting.rewrite(module, analysis.source.tree, code.treatments)


def _report(module: Module, diagnostic: Diagnostic) -> None:
    messages = map(diagnostics.printable, (diagnostic.message, *diagnostic.details))
    place = diagnostic.line, diagnostic.column, diagnostic.span.end_line, diagnostic.end_column
    # mypy has no warnings. One on a model is an error, and one on plain code is a note.
    is_note = diagnostic.severity == "note" or diagnostic.advisory
    module.report(diagnostic.code, messages, place, is_note)
