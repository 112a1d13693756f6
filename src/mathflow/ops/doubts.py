"""Refusals of what TensorFlow runs in some modes or versions. Plain code gets a warning."""

from collections.abc import Iterator
from contextlib import contextmanager

from mathflow import diagnostics
from mathflow.ops.values import Problem


class Doubt(Problem):
    """The call is surely a mistake, but may not raise."""

    def as_warning(self) -> Problem:
        notes = (*self.notes, "TensorFlow may let this pass, by its mode and version")
        return Problem(self.message, diagnostics.SUSPICIOUS, notes, self.fix)


@contextmanager
def doubting(applies: bool = True) -> Iterator[None]:
    """Make a `Doubt` of a refusal inside."""
    try:
        yield
    except Problem as problem:
        if not applies:
            raise
        raise Doubt(problem.message, problem.code, problem.notes, problem.fix) from None
