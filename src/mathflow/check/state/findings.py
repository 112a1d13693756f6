"""A diagnostic together with what is needed to tell it from others of the same cause."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass

from mathflow.check.syntax.source import Source
from mathflow.diagnostics import Diagnostic
from mathflow.ops.values import Problem
from mathflow.shapes.origin import Span

_FIRST_AXIS = re.compile(r"\[\w+, ")


@dataclass(frozen=True, slots=True)
class Finding:
    diagnostic: Diagnostic
    # The calls from the innermost model down to the mistake. Equal causes are one mistake.
    cause: tuple[Span, ...]
    silenced: bool
    problem: Problem
    # It has nothing to do with a model, and so is outside the scope "models".
    in_plain_code: bool = False
    # The serial number of the latest test that it is under, of those that data or chance decides.
    chance: int = 0

    @staticmethod
    def at(source: Source, node: ast.AST, problem: Problem) -> Finding:
        """Return one that no chain of calls leads to."""
        span, code = source.span(node), problem.code
        text = source.line(span.line)
        found = Diagnostic(code, problem.message, span, problem.notes, problem.fix, text)
        return Finding(found, (span,), source.silences(span, code), problem)


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """Return one finding for each mistake, in the order of the source."""
    seen: set[object] = set()
    kept = []
    # A model's own finding tells a mistake best, and has the fewest calls above it.
    for finding in sorted(findings, key=lambda f: (len(f.cause), len(f.diagnostic.notes))):
        diagnostic = finding.diagnostic
        told = diagnostic.message if diagnostic.code == "misc" else diagnostic.code
        anywhere = (finding.cause, told)
        keys: set[object] = {
            # `fit` and `predict` come to one mistake with batches of different sizes.
            (diagnostic.span, _FIRST_AXIS.sub("[", diagnostic.message)),
            (diagnostic.span, *anywhere),
            (finding.cause, diagnostic.message, finding.problem.notes),
        }
        if finding.in_plain_code and diagnostic.severity != "error":
            # One warning for a line is enough, however many calls lead to it.
            keys.add((finding.cause[-1:], diagnostic.message, finding.silenced))
        # A function that fails whatever it is passed also fails under each chain of calls.
        chains = ((finding.cause[start:], told) for start in range(len(finding.cause)))
        if seen.isdisjoint(chains) and seen.isdisjoint(keys):
            kept.append(finding)
        # What is shown at a call may be that caller's fault, and must not hide another caller's.
        seen |= keys | ({anywhere} if diagnostic.span in finding.cause else set())
    return sorted(kept, key=lambda finding: finding.diagnostic.span)


def ignored_places(findings: Iterable[Finding], source: Source) -> list[tuple[Span, str]]:
    """Return where in a file comments have silenced these: at a mistake, or at a call above it."""
    return [
        (span, finding.diagnostic.code)
        for finding in findings
        if finding.silenced
        for span in (finding.diagnostic.span, *finding.cause)
        if span.file == source.path
    ]
