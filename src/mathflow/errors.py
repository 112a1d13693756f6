"""The exceptions that users catch."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mathflow.diagnostics import Diagnostic


class MathflowError(Exception):
    """Base of all of mathflow's errors."""

    def __init__(self, message: str, diagnostics: Iterable[Diagnostic] = ()) -> None:
        super().__init__(message)
        self.diagnostics = tuple(diagnostics)


class ShapeError(MathflowError, ValueError):
    """A shape, a dtype or a literal array is wrong."""


class SourceError(MathflowError):
    """A model has no source, or holds Python that a model cannot."""
