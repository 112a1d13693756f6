"""Checking one file. The command and the mypy plugin both start here."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from mathflow import diagnostics, limits
from mathflow.check.contracts import instances, making
from mathflow.check.evaluator import Evaluator, Mode
from mathflow.check.expansion import Expansion
from mathflow.check.project import FileScope, Project
from mathflow.check.reach import Reach
from mathflow.check.semantics import definitions, functions
from mathflow.check.state.findings import Finding, distinct
from mathflow.check.state.frames import Frame
from mathflow.check.state.observations import Context
from mathflow.check.state.patterns import Bindings, Step
from mathflow.check.state.scopes import Scope
from mathflow.check.state.store import Store
from mathflow.check.state.values import Function
from mathflow.check.syntax import names
from mathflow.check.syntax.source import Source, Unreadable, deep_recursion
from mathflow.diagnostics import Diagnostic
from mathflow.ops.values import Problem


@dataclass
class Analysis:
    diagnostics: list[Diagnostic] = field(default_factory=list)
    # Those that a `# type: ignore` covers.
    silenced: list[Diagnostic] = field(default_factory=list)
    # By name, `Class.method` for a method, in the order of the source.
    models: dict[str, Expansion] = field(default_factory=dict)
    # The other files on which the verdict depends.
    dependencies: set[str] = field(default_factory=set)

    @property
    def is_unreadable(self) -> bool:
        return any(diagnostic.code == diagnostics.SYNTAX for diagnostic in self.diagnostics)


def check_file(project: Project, path: Path, always_parse: bool = False) -> Analysis:
    """Check a file's models, and the calls of models in its plain code.

    A file that has nothing to do with mathflow is not even parsed, unless `always_parse` is set.
    """
    try:
        scope = project.load(path)
    except Unreadable as unreadable:
        return Analysis([unreadable.diagnostic])
    is_relevant = project.is_relevant(path)
    try:
        if always_parse and not is_relevant:
            scope.source.verify()
        report = _check(project, scope) if is_relevant else Analysis()
    except Unreadable as unreadable:
        report = Analysis([unreadable.diagnostic])
    if is_relevant or always_parse:
        report.diagnostics[:0] = scope.source.syntax_errors
    report.diagnostics = list(map(scope.source.as_reported, report.diagnostics))
    return report


def _check(project: Project, scope: FileScope) -> Analysis:
    scope.source.parse()
    scope.run()
    with deep_recursion():
        in_plain_code = [*scope.findings, *_read_plain_code(project, scope)]
    models = [
        expansion
        for function in sorted(_functions(scope), key=lambda function: function.node.lineno)
        if function.role == "model" and (expansion := scope.expansion_of(function))
    ]
    report = Analysis(models=_by_name(models))
    for finding in distinct([*(f for model in models for f in model.findings), *in_plain_code]):
        last = scope.source.line(finding.diagnostic.span.end_line)
        diagnostic = replace(finding.diagnostic, end_text=last)
        silenced = finding.silenced or scope.source.ignores.cover_file(diagnostic.code)
        (report.silenced if silenced else report.diagnostics).append(diagnostic)
    report.dependencies = {used.source.path for used in scope.dependencies()}
    return report


def _by_name(models: list[Expansion]) -> dict[str, Expansion]:
    """As in Python, a name belongs to its last definition. Earlier ones are `name:line`."""
    named: dict[str, Expansion] = {}
    for model in reversed(models):
        function, cls = model.function, model.function.scope.cls
        name = f"{cls.name}.{function.name}" if cls else function.name
        named[f"{name}:{function.node.lineno}" if name in named else name] = model
    return dict(reversed(named.items()))


def _functions(scope: FileScope) -> list[Function]:
    return [function for _, function in scope.functions.values()]


def _read_plain_code(project: Project, scope: FileScope) -> Iterator[Finding]:
    """Evaluate each plain function once, which also comes upon the models that are nested."""
    done: set[ast.AST] = set()
    reach = Reach(scope.source)
    for first in (True, False):
        while pending := [f for f in _functions(scope) if f.node not in done]:
            for function in pending:
                done.add(function.node)
                plain = function.role == "helper" and not scope.is_replaced(function)
                if plain and reach.includes(function):
                    ev = project.outside(function)
                    scope.run_plain(ev, partial(_run_on_any_arguments, ev, function), function.node)
                    ev.store.restore_outside()
                    yield from ev.findings
        if first:
            _define_unreached_models(project, scope)
    for code, cause in scope.unfinished.items():
        if isinstance(code, ast.stmt) and reach.is_named_in(code):
            yield _unread(scope.source, code, cause)


def _unread(source: Source, code: ast.stmt, cause: Exception) -> Finding:
    if isinstance(cause, limits.OutOfSteps | limits.LimitError):
        why, fix = f"it is past a limit of the checker: {cause}", "split it into smaller functions"
    else:
        why, fix = (
            f"mathflow failed on it: {cause!r}",
            "this is a fault in mathflow; please report it",
        )
    message = f"the calls of models in the rest of this code are not checked, as {why}"
    return Finding.at(source, code, Problem(message, diagnostics.UNCHECKED, fix=fix))


def _run_on_any_arguments(ev: Evaluator, function: Function) -> None:
    factory = making.ValueFactory(ev, Bindings(), "parameter `{}`")
    cls, parameters = function.scope.cls, names.parameters(function.node.args)
    is_method = bool(cls and parameters and function.binding not in ("static", "class"))
    with suppress(Problem):
        arguments = making.general_parameters(ev, function, factory, skip_first=is_method)
        if cls and is_method:
            with ev.also(Mode.SETUP):
                instance = making.general_instance(ev, cls, factory, (Step("name", "self"),))
            arguments[parameters[0].arg] = instance
            instances.forget_what_changes(ev, instance, function)
        frame = ev.frames[0] = functions.open_frame(ev, function, ev.frame.context, arguments)
        frame.bindings = factory.bindings
        functions.run_body(ev, frame)


def _define_unreached_models(project: Project, scope: FileScope) -> None:
    """Define the models that no path was seen to reach, so that none goes unchecked."""
    pending: list[tuple[ast.AST, Scope]] = [(scope.source.tree, scope)]
    while pending:
        parent, outer = pending.pop()
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.expr):
                continue
            inner = outer
            if isinstance(node, ast.FunctionDef):
                inner = Scope("function", outer, Store(), names.declared(node))
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and _is_unreached(node, scope):
                ev = project.evaluator(Frame(scope.source, outer, Context(None, native=True)))
                project.survive(ev, partial(definitions.decorated, ev, node))
            pending.append((node, inner))


def _is_unreached(node: ast.FunctionDef | ast.ClassDef, scope: FileScope) -> bool:
    members = node.body if isinstance(node, ast.ClassDef) else [node]
    decorated = (m for m in members if isinstance(m, ast.FunctionDef) and m.decorator_list)
    return any(member not in scope.functions for member in decorated)
