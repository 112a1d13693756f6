"""Diagnostics as exceptions and warnings."""

import sys

from mathflow import diagnostics
from mathflow.diagnostics import Diagnostic
from mathflow.errors import MathflowError, ShapeError, SourceError


def rendered(diagnostic: Diagnostic) -> str:
    """A kernel runs each cell under a made-up file name. Show the cell, as its tracebacks do."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    cell = shell and shell.compile.format_code_name(diagnostic.file)
    text = diagnostic.render()
    return text.replace(diagnostic.file, " ".join(cell)) if cell else text


def error_for(found: list[Diagnostic]) -> MathflowError:
    about_shapes = any(diagnostic.code != diagnostics.UNSUPPORTED for diagnostic in found)
    message = "\n\n".join(map(rendered, found))
    return ShapeError(message, found) if about_shapes else SourceError(message, found)
