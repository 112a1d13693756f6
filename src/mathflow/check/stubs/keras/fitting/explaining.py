"""Putting the findings of a call that Keras makes into the words of the call that the user made."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from mathflow import diagnostics
from mathflow.check.evaluator import Evaluator
from mathflow.ops.values import Problem


@contextmanager
def explained(ev: Evaluator, node: ast.AST, reword: Callable[[Problem], Problem]) -> Iterator[None]:
    """Replace each error that a rule reports at `node` itself, and not in the user's own code."""
    start, here = len(ev.findings), ev.frame.source.span(node)
    yield
    found = ev.findings[start:]
    del ev.findings[start:]
    for finding in found:
        if finding.cause[-1] == here and finding.problem.code == diagnostics.SHAPE:
            ev.refuse(node, reword(finding.problem))
        else:
            ev.findings.append(finding)


@contextmanager
def noted(ev: Evaluator, note: str | None, fix: str | None = None) -> Iterator[None]:
    """Add a note, and perhaps a better fix, to each error that is found inside."""
    start = len(ev.findings)
    yield
    for index, finding in enumerate(ev.findings[start:], start):
        if (told := finding.diagnostic).severity == "error" and note:
            kept = () if fix else told.suggestions
            told = replace(told, notes=(*told.notes, note), fix=fix or told.fix, suggestions=kept)
            ev.findings[index] = replace(finding, diagnostic=told)
