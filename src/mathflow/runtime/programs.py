"""A model's expansions, each with its generated code and the guards under which it holds."""

from __future__ import annotations

import ast
import threading
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

from mathflow import diagnostics
from mathflow.check.contracts import hints
from mathflow.check.expansion import Expansion
from mathflow.check.state.findings import distinct
from mathflow.check.state.observations import Context, Lifted, Verified
from mathflow.check.state.patterns import Pattern
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Function, Value
from mathflow.check.syntax import names
from mathflow.diagnostics import Diagnostic
from mathflow.rewrite import generate
from mathflow.runtime import loading
from mathflow.runtime.decorated import ModelDefinition, defining_class
from mathflow.runtime.entry import Entry
from mathflow.runtime.live import definitions, libraries, sources
from mathflow.runtime.live.reflection import LiveSession
from mathflow.runtime.live.scopes import RECEIVER, Route
from mathflow.runtime.reporting import error_for, rendered
from mathflow.shapes.origin import Span

# Expansion changes the recursion limit and shares parsed files, so one runs at a time.
EXPANDING = threading.RLock()
_MOST_PROGRAMS = 8


# What a program is for: graphs, `tf.config.run_functions_eagerly(True)`, or a caller that XLA
# compiles, where no declared property of a matrix could be checked and so none is used.
Purpose: TypeAlias = Literal["graph", "debugging", "xla"]


class Program:
    def __init__(
        self,
        model: ModelDefinition,
        session: LiveSession,
        expansion: Expansion,
        is_method: bool,
        purpose: Purpose,
    ) -> None:
        self.signature, self.purpose = expansion.signature, purpose
        self.title = model.__name__ + self.signature
        self.generated = generate(expansion, declarations=purpose != "xla")
        # XLA drops assertions. "auto" keeps them, between the stages that it compiles.
        self.jit = "auto" if model._jit and self.generated.graph.checks_matrices else model._jit
        self.result = _result_annotation(session, expansion)
        self.guards = session.finish()
        # What the evaluator saw refers to the instance, which a model must not keep alive.
        light = replace(expansion, context=Context(None), callees=[], findings=[], log=[])
        self.entry = Entry(session, light, self.generated.graph.pinned, is_method)
        self._globals = model._function.__globals__
        if purpose == "debugging" and _is_plain_python(expansion):
            self._plain = model._function
        session.expansions.clear()

    @cached_property
    def _plain(self) -> Callable[..., Any]:
        return loading.load(self.generated, self._globals, for_autograph=False)

    @cached_property
    def _converted(self) -> Callable[..., Any]:
        return loading.load(self.generated, self._globals, for_autograph=True)

    def holds_for(self, receiver: object) -> bool:
        same_kind = self.entry.is_method == (receiver is not None)
        return same_kind and all(guard.holds(receiver) for guard in self.guards)

    def function(self, autograph: bool) -> Callable[..., Any]:
        return self._converted if autograph else self._plain


def _result_annotation(session: LiveSession, expansion: Expansion) -> Pattern | None:
    """Return what results are held to. An ignored error may be about that very annotation."""
    if any(finding.diagnostic.severity == "error" for finding in expansion.findings):
        return None
    ev = session.outside(expansion.function)
    annotation = hints.of_function(ev, expansion.function).get("return")
    return annotation if annotation and hints.has_tensors(ev, annotation) else None


def _is_plain_python(expansion: Expansion) -> bool:
    """Tell whether the function as written, run eagerly, does what the generated one does."""
    return not any(
        isinstance(seen, Lifted | Verified)
        or (isinstance(node, ast.Call) and getattr(node.func, "id", None) == "reveal_type")
        for _, node, seen in expansion.log
    )


class Programs:
    def __init__(self, model: ModelDefinition) -> None:
        self.model = model
        self._programs: list[Program] = []
        self._was_given_variables = False

    def note_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """A tape watches variables by itself, so the first expansion must know of any."""
        if not self._programs:
            given = (*args, *kwargs.values())
            self._was_given_variables |= any(hasattr(type(value), "assign") for value in given)

    def current(self, receiver: object, purpose: Purpose = "graph") -> Program:
        """Return a program that holds for the objects as they are now, expanding if none does."""
        with EXPANDING:
            for program in self._programs:
                if program.purpose == purpose and program.holds_for(receiver):
                    return program
            program = self._expand(receiver, purpose)
            self._programs = [program, *self._programs[: _MOST_PROGRAMS - 1]]
            return program

    def _expand(self, receiver: object, purpose: Purpose) -> Program:
        model, debugging = self.model, purpose == "debugging"
        session = LiveSession(libraries.package_of(model._function), [model, receiver])
        function = self._reflect(session, receiver)
        function.optimize &= not debugging
        session.given_only_tensors = None if self._was_given_variables else function
        instance: Value = UNBOUND
        if receiver is not None:
            session.guard(receiver, Route(RECEIVER))
            instance = session.reflect(receiver, Route(RECEIVER))
        session.expansions[function] = None
        expansion = session.prove(function, instance)
        self._report([expansion, *filter(None, session.expansions.values())], debugging)
        return Program(model, session, expansion, receiver is not None, purpose)

    def _report(self, expansions: list[Expansion], debugging: bool) -> None:
        """Raise the errors. Give the warnings, but not again for each new expansion."""
        findings = distinct(f for one in expansions for f in one.findings)
        reported = [finding.diagnostic for finding in findings if not finding.silenced]
        fault = expansions[0].fault
        if debugging and not fault:
            # What a graph cannot do, such as `.numpy()`, eager code can.
            reported = [found for found in reported if found.code != diagnostics.UNSUPPORTED]
        if errors := [diagnostic for diagnostic in reported if diagnostic.severity == "error"]:
            raise error_for(errors) from fault
        for found in () if self._programs else reported:
            if found.severity == "warning":
                warnings.warn_explicit(rendered(found), UserWarning, *found.span[:2])

    def _reflect(self, session: LiveSession, receiver: object) -> Function:
        model, code = self.model, self.model._function.__code__
        try:
            function = definitions.model(session, model)
        except sources.NoSource as missing:
            span = Span(code.co_filename, code.co_firstlineno, 0, code.co_firstlineno, 0)
            message = f"cannot read `{model.__name__}`: {missing}"
            raise error_for(
                [Diagnostic(diagnostics.UNSUPPORTED, message, span, fix=missing.fix)]
            ) from None
        owner = defining_class(model._function.__qualname__, receiver) or model._owner
        if owner is None and receiver is not None:
            owner = receiver if isinstance(receiver, type) else type(receiver)
        definitions.set_owner(session, function, owner)
        parameters = names.parameters(function.node.args)
        if function.owner and receiver is None and parameters:
            # Without an instance, `self` is an argument like any other.
            function.annotations.setdefault(parameters[0].arg, function.owner)
        return function
