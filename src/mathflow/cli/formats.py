"""A diagnostic for people, for programs and for GitHub."""

import json
import sys
from collections.abc import Callable

from mathflow.cli import terminal
from mathflow.diagnostics import Diagnostic, Severity, printable


def as_text(diagnostic: Diagnostic, severity: Severity) -> str:
    return diagnostic.render(severity, terminal.painter(sys.stdout)) + "\n"


def as_json(diagnostic: Diagnostic, severity: Severity) -> str:
    """Follow `mypy --output json`: lines count from 1 and columns from 0, the end excluded."""
    return json.dumps(
        {
            "file": diagnostic.place,
            "line": diagnostic.span.line,
            "column": diagnostic.column,
            "end_line": diagnostic.span.end_line,
            "end_column": diagnostic.end_column,
            "message": diagnostic.message,
            "hint": "\n".join(diagnostic.details) or None,
            "code": diagnostic.code,
            "severity": severity,
        }
    )


def as_github(diagnostic: Diagnostic, severity: Severity) -> str:
    """Return a workflow command, which GitHub shows beside the line in a pull request."""
    span, message = diagnostic.span, diagnostic.message
    properties: dict[str, object] = {"title": diagnostic.code, "file": span.file}
    if diagnostic.cell is None:
        properties |= {"line": span.line, "endLine": span.end_line}
        # GitHub takes columns only within one line.
        if span.line == span.end_line:
            properties |= {"col": diagnostic.column + 1, "endColumn": diagnostic.end_column + 1}
    else:
        message = f"cell {diagnostic.cell}, line {span.line}: {message}"
    listed = ",".join(f"{key}={_escaped(str(value), ':,')}" for key, value in properties.items())
    body = "%0A".join(_escaped(line) for line in (message, *diagnostic.details))
    return f"::{'notice' if severity == 'note' else severity} {listed}::{body}"


def _escaped(text: str, separators: str = "") -> str:
    special = "%\r\n" + separators
    return printable("".join(f"%{ord(c):02X}" if c in special else c for c in text))


# The formats that are written as each diagnostic is found. SARIF is one document, written last.
FORMATS: dict[str, Callable[[Diagnostic, Severity], str]] = {
    "text": as_text,
    "json": as_json,
    "github": as_github,
}
