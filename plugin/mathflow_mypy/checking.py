"""Running the engine on one of mypy's modules, and passing on what it finds."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from mathflow import diagnostics
from mathflow.check import stubs
from mathflow.check.analysis import Analysis, check_file
from mathflow.check.contracts import hints
from mathflow.check.expansion import Expansion
from mathflow.check.modules import FileScope
from mathflow.check.project import Project
from mathflow.check.proving import expand
from mathflow.check.state.values import Function
from mathflow.check.syntax.source import Source, deep_recursion
from mathflow.diagnostics import Diagnostic
from mathflow.ops.values import Problem
from mathflow.shapes import dtypes
from mathflow_mypy import freshness, rewriting
from mathflow_mypy.freshness import Inputs
from mathflow_mypy.internals import Module
from mathflow_mypy.tensor_code import TensorCode

_TELLS_A_SHAPE = re.compile(rf"\b({'|'.join(dtypes.BY_TITLE)}|TensorShape|Annotated)\b")


class MypyProject(Project):
    """The source files as mypy finds and reads them.

    Each module gets a project of its own, so that its verdict never depends on which others
    happened to be checked before it.
    """

    def __init__(self, module: Module, inputs: Inputs) -> None:
        super().__init__(map(Path, module.options.mypy_path))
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
            if {"site-packages", "dist-packages"}.isdisjoint(path.parts):
                return path / "__init__.py" if path.is_dir() else path
        return super()._locate(name, level, importer)


@lru_cache(maxsize=256)
def _source(path: Path, actual: Path, digest: str) -> Source:
    """Parse each version of a file once, however many modules import it."""
    return Source(str(path), Source.read(actual).text)


def check(project: MypyProject, module: Module, path: Path) -> None:
    report = check_file(project, path)
    if unreadable := [d for d in report.diagnostics if d.code == diagnostics.SYNTAX]:
        # mypy has read what this Python cannot, such as newer syntax or the text of `mypy -c`.
        message = f"mathflow could not check this module: {unreadable[0].message}"
        _report(module, replace(unreadable[0], code=diagnostics.UNCHECKED, message=message))
        return
    told = [d for d in report.diagnostics if d.code != diagnostics.REVEAL or _tells_a_shape(d)]
    for diagnostic in told:
        _report(module, diagnostic)
    if not project.is_relevant(path):
        return
    scope = project.load(path)
    expansions = [*report.models.values(), *_helpers_of_other_modules(project, scope, report)]
    _use_ignores(module, scope, report, expansions)
    revealed = {d.span for d in (*told, *report.silenced) if d.code == diagnostics.REVEAL}
    with deep_recursion():
        code = TensorCode(scope, expansions, revealed, "tensorflow" in module.loaded)
        rewriting.rewrite(module, scope.source.tree, code.treatments)


def _report(module: Module, diagnostic: Diagnostic) -> None:
    messages = map(diagnostics.printable, (diagnostic.message, *diagnostic.details))
    place = diagnostic.line, diagnostic.column, diagnostic.span.end_line, diagnostic.end_column
    module.report(diagnostic.code, messages, place, is_note=diagnostic.severity == "note")


def _tells_a_shape(reveal: Diagnostic) -> bool:
    """Of anything else, mypy's own `reveal_type` says more."""
    return bool(_TELLS_A_SHAPE.search(reveal.message))


def _helpers_of_other_modules(
    project: Project, scope: FileScope, report: Analysis
) -> Iterator[Expansion]:
    """Expand the plain functions that take or give tensors, as a model elsewhere may call them."""
    reached: set[ast.AST] = {
        context.function.node
        for context in TensorCode.contexts(report.models.values())
        if context.function
    }
    for _, function in list(scope.functions.values()):
        if function.node not in reached and _is_annotated_with_tensors(project, function):
            yield expand(project, function)


def _is_annotated_with_tensors(project: Project, function: Function) -> bool:
    ev = project.outside(function)
    with suppress(Problem):
        declared = hints.of_function(ev, function).values()
        return any(hints.has_tensors(ev, pattern) for pattern in declared)
    return False


def _use_ignores(
    module: Module, scope: FileScope, report: Analysis, expansions: list[Expansion]
) -> None:
    for diagnostic in report.silenced:
        module.use_ignores(diagnostic.line, diagnostic.span.end_line, diagnostic.code)
    # An ignore may also stand on any of the calls that lead to the mistake.
    for finding in (f for expansion in expansions for f in expansion.findings if f.silenced):
        for span in finding.cause:
            if span.file == scope.source.path:
                module.use_ignores(span.line, span.end_line, finding.diagnostic.code)
