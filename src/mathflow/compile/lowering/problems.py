"""The two ways in which lowering gives up."""

from mathflow import diagnostics
from mathflow.errors import SourceError
from mathflow.shapes.origin import Span


class NeedsAutoGraph(Exception):
    """A branch or a loop cannot become functions, and stays Python for AutoGraph to convert."""


def refusal(span: Span, message: str, fix: str, line: str = "") -> SourceError:
    """Return the error for code that AutoGraph would get wrong too, or that is past a limit."""
    found = diagnostics.Diagnostic(diagnostics.UNSUPPORTED, message, span, fix=fix, text=line)
    return SourceError(found.render(), [found])
