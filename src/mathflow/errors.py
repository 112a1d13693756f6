"""The exceptions that users catch."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mathflow.diagnostics import Diagnostic


class MathflowError(Exception):
    """Base of all of mathflow's errors."""

    # AutoGraph would otherwise raise a `StagingError` in its place.
    ag_pass_through = True

    def __init__(self, message: str, diagnostics: Iterable[Diagnostic] = ()) -> None:
        super().__init__(message)
        self._diagnostics = tuple(diagnostics)

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        # Keras raises a copy of what a layer raised, and gives the copy only a message.
        first = self.__context__
        if not self._diagnostics and isinstance(first, type(self)) and str(first) in str(self):
            return first.diagnostics
        return self._diagnostics


class ShapeError(MathflowError, ValueError):
    """A shape, a dtype or a literal array is wrong."""


class SourceError(MathflowError):
    """A model has no source, or holds Python that a model cannot."""
