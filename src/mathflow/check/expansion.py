"""What evaluating a model gave: its findings, its type, and all that was observed on the way."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from mathflow import diagnostics
from mathflow.check.state.findings import Finding, distinct
from mathflow.check.state.footprints import Footprint
from mathflow.check.state.observations import Context, Observation
from mathflow.check.state.patterns import Bindings, Path
from mathflow.check.state.scopes import Scope
from mathflow.check.state.store import Changes
from mathflow.check.state.values import Function, Value
from mathflow.check.state.work import Work
from mathflow.ops.values import Unknown
from mathflow.shapes.facts import Facts
from mathflow.shapes.size import Size, Symbol
from mathflow.shapes.solver import Requirement
from mathflow.shapes.tensor import Shape


@dataclass(frozen=True, eq=False)
class Premises:
    """All that the proof of a method rests on, if the method changes nothing outside itself."""

    # The general value of each parameter, `self` included.
    arguments: dict[str, Value]
    # The names that the body has read of each instance.
    attributes: dict[Scope, list[str]]
    # What was put into the instance before the body ran, such as the sizes that its class declares.
    set_up: Changes
    # Each one in the order in which it arose, and all that was known at the end.
    requirements: list[Requirement]
    facts: Facts
    # The method, and the functions that it was followed into.
    followed: set[ast.AST]
    # No shape was lost. Otherwise it may be that a number in place of a symbol would keep it.
    is_lossless: bool
    # A call is charged these, so that loops unroll and limits bind as if it were followed.
    steps: int


@dataclass(eq=False)
class Expansion:
    function: Function
    context: Context
    findings: list[Finding] = field(default_factory=list)
    parameters: dict[str, Value] = field(default_factory=dict)
    result: Value = field(default_factory=Unknown)
    # As text: `(x: Float32[B, 2]) -> Float32[B, 10]`.
    type: str = "() -> Any"
    bindings: Bindings = field(default_factory=Bindings)
    inputs: dict[Symbol, Path] = field(default_factory=dict)
    # Those that a call's arguments can decide.
    requirements: list[Requirement] = field(default_factory=list)
    # Those that also depend on the instance, such as `D % self.heads == 0`.
    other_requirements: list[Requirement] = field(default_factory=list)
    # Its signature says all that a caller needs, so callers need not follow its body.
    closed: bool = False
    callees: list[Expansion] = field(default_factory=list)
    # All that was observed, in the order in which it happened.
    log: list[tuple[Context, ast.AST, Observation]] = field(default_factory=list)
    # A fault of our own stopped the expansion.
    fault: Exception | None = None
    # Only a session that reuses proofs works these out.
    footprint: Footprint | None = None
    premises: Premises | None = None

    @property
    def errors(self) -> list[diagnostics.Diagnostic]:
        found = (finding.diagnostic for finding in self.findings if not finding.silenced)
        return [diagnostic for diagnostic in found if diagnostic.severity == "error"]

    @property
    def failed(self) -> bool:
        return bool(self.errors)

    @property
    def signature(self) -> str:
        requirements = "; ".join(map(str, self.requirements))
        return self.type + (f" requires {requirements}" if requirements else "")


def errors_with_callees(models: Iterable[Expansion]) -> list[diagnostics.Diagnostic]:
    """Return the errors of some models and of the models that they call, as the user sees them."""
    reached = dict.fromkeys(pending := list(models))
    while pending:
        new = [callee for callee in pending.pop().callees if callee not in reached]
        reached |= dict.fromkeys(new)
        pending += new
    sources = {model.function.source.path: model.function.source for model in reached}
    errors = []
    for finding in distinct(finding for model in reached for finding in model.findings):
        error, source = finding.diagnostic, sources.get(finding.diagnostic.file)
        if error.severity == "error" and not finding.silenced:
            errors.append(source.as_reported(error) if source else error)
    return errors


@dataclass(slots=True, eq=False)
class RanModel(Work):
    """A model was called without following its body, with these values for its sizes."""

    callee: Expansion
    sizes: Mapping[Symbol, Size]
    batch: Shape | None
