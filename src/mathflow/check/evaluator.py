"""The state of one evaluation, and the few entry points through which its parts reach each other.

The evaluator runs Python on what is known of values. It reports what is wrong, and records what it
sees for lowering. Expressions, statements, calls and libraries each have a module of their own.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from mathflow import diagnostics, limits
from mathflow.check.semantics import attributes, calls, expressions, statements
from mathflow.check.state.frames import Frame
from mathflow.check.state.observations import Context, Observation, Seen
from mathflow.check.state.patterns import Path
from mathflow.check.state.scopes import Scope
from mathflow.check.state.store import Store
from mathflow.check.state.values import ALREADY_REPORTED, Invocation, Range, Truth, Value
from mathflow.check.syntax.source import Source
from mathflow.diagnostics import Diagnostic
from mathflow.ops import suspicious
from mathflow.ops.values import Problem, Unknown
from mathflow.shapes.conditions import Condition, Flag
from mathflow.shapes.origin import Origin, Span
from mathflow.shapes.size import Size, Symbol
from mathflow.shapes.solver import Position, Solver
from mathflow.shapes.tensor import Tensor

if TYPE_CHECKING:
    from mathflow.check.expansion import Expansion, Session
    from mathflow.check.semantics.literal_arithmetic import LiteralUses

_UNEXPLAINED = "the type of this value is not known"


@dataclass(frozen=True, slots=True)
class Finding:
    diagnostic: Diagnostic
    # The calls from the innermost model down to the mistake. Equal causes are one mistake.
    cause: tuple[Span, ...]
    silenced: bool
    problem: Problem

    @staticmethod
    def at(source: Source, node: ast.AST, problem: Problem) -> Finding:
        """Return one that no chain of calls leads to."""
        span, code = source.span(node), problem.code
        text = source.line(span.line)
        found = Diagnostic(code, problem.message, span, problem.notes, problem.fix, text)
        return Finding(found, (span,), source.silences(span, code), problem)


class Checkpoint(NamedTuple):
    findings: int
    requirements: int
    log: int
    losses: int
    position: Position


class Evaluator:
    def __init__(
        self, session: Session, bottom: Frame, store: Store, literal_uses: LiteralUses
    ) -> None:
        self.session = session
        self.store = store
        self.literal_uses = literal_uses
        self.solver = Solver()
        self.frames = [bottom]
        self.findings: list[Finding] = []
        self.log: list[tuple[Context, ast.AST, Observation]] = []
        # Shapes lost in the current statement, noted when it ends unless it restores or drops them.
        self.losses: list[Finding] = []
        # The symbols that a call's arguments determine, and where in the arguments each lies.
        self.inputs: dict[Symbol, Path] = {}
        self.callees: list[Expansion] = []
        self.pinned: set[Symbol] | None = set()
        self.needs_autograph = False
        # False while reading plain code, where only certain mistakes in calls of models count.
        self.strict = False
        self.in_annotation = False
        self.in_setup = False
        # The objects being made stand for a parameter's, of which only annotations are known.
        self.guessing = False
        # The latest tensor that a loop could count by, with what it is in terms of sizes.
        self.counter: tuple[Tensor, Range | Condition] | None = None
        self.steps, self.budget = 0, limits.PLAIN_STEPS
        self.model_calls = 0
        self.depth = 0

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def traced(self) -> bool:
        """Tell whether this code runs in a graph, where tensors have no values."""
        return any(frame.is_model for frame in self.frames)

    @property
    def exhausted(self) -> bool:
        return self.steps > self.budget

    # Running

    def eval(self, node: ast.expr) -> Value:
        self.steps += 1
        if self.steps > 2 * self.budget:
            raise limits.OutOfSteps(f"it takes more than {2 * self.budget:,} steps")
        self.depth += 1
        try:
            if self.depth > limits.EXPRESSION_DEPTH:
                raise limits.LimitError(f"it nests past the limit of {limits.EXPRESSION_DEPTH:,}")
            value = expressions.evaluate(self, node)
        except limits.LimitError as limit:
            value = self.lose(node, str(limit))
        finally:
            self.depth -= 1
        self.observe(node, Seen(value))
        return value

    def run(self, block: list[ast.stmt]) -> bool:
        """Run statements. Return whether control can reach their end."""
        return statements.execute_block(self, block)

    def call(self, callee: Value, call: Invocation) -> Value:
        return calls.dispatch(self, callee, call)

    def attribute(self, owner: Value, name: str, node: ast.AST) -> Value:
        return attributes.read(self, owner, name, node)

    def annotation(self, node: ast.expr, scope: Scope) -> Value:
        """Evaluate an annotation, which leaves no trace."""
        before, self.in_annotation = self.in_annotation, True
        try:
            with self.quietly(), self.entering(Frame(self.frame.source, scope, Context(None))):
                return self.eval(node)
        finally:
            self.in_annotation = before

    @contextmanager
    def entering(self, frame: Frame) -> Iterator[Frame]:
        self.frames.append(frame)
        try:
            yield frame
        finally:
            self.frames.pop()

    # Trying things out

    def checkpoint(self) -> Checkpoint:
        counts = len(self.findings), len(self.solver.requirements), len(self.log), len(self.losses)
        return Checkpoint(*counts, self.solver.position)

    def roll_back(self, to: Checkpoint) -> None:
        del self.findings[to.findings :], self.log[to.log :], self.losses[to.losses :]
        self.forget_demands(to)

    def forget_demands(self, since: Checkpoint) -> None:
        del self.solver.requirements[since.requirements :]
        self.solver.position = since.position

    def failed_since(self, since: Checkpoint) -> bool:
        return any(f.diagnostic.severity == "error" for f in self.findings[since.findings :])

    def settled_since(self, since: Checkpoint) -> bool:
        """Tell whether each demand made since is one that the model's entry will enforce."""
        demands = self.solver.requirements[since.requirements :]
        return all(demand.symbols <= self.inputs.keys() for demand in demands)

    @contextmanager
    def quietly(self) -> Iterator[None]:
        start = self.checkpoint()
        try:
            yield
        finally:
            self.roll_back(start)

    @contextmanager
    def leniently(self) -> Iterator[None]:
        """Run set-up code for its objects alone."""
        state = self.strict, self.in_setup, self.needs_autograph, self.pinned
        self.in_setup |= self.strict
        self.strict, self.pinned = False, None
        start = self.checkpoint()
        try:
            yield
        finally:
            facts = self.solver.facts
            self.roll_back(start)
            self.solver.position = Position(facts, start.position.path)
            self.strict, self.in_setup, self.needs_autograph, self.pinned = state

    # Recording

    def observe(self, node: ast.AST, observation: Observation) -> None:
        if self.strict:
            self.log.append((self.frames[-1].context, node, observation))

    def last_value(self, node: ast.AST) -> Value:
        """Return what an expression gave when it was last evaluated."""
        seen = (found for _, syntax, found in reversed(self.log) if syntax is node)
        return next((found.value for found in seen if isinstance(found, Seen)), None)

    def origin(self, text: str, node: ast.AST) -> Origin:
        return Origin(text, self.frame.source.span(node))

    def pin(self, *values: Value) -> None:
        """Note that Python needs these sizes as numbers, so that tracing must not relax them."""
        for value in values:
            sized = value.condition if isinstance(value, Truth) else value
            if isinstance(sized, Size | Condition) and self.pinned is not None:
                self.pinned |= {symbol for symbol in sized.symbols if not isinstance(symbol, Flag)}

    def pin_everything(self) -> None:
        self.pinned = None

    # Reporting

    def refuse(self, node: ast.AST, problem: Problem, *, of_a_call: bool = False) -> Unknown:
        """Report a mistake, and return the value that causes no further one."""
        if self.strict or self._is_certain(problem, of_a_call):
            self.findings.append(self._locate(self.frame.source.span(node), problem))
        return ALREADY_REPORTED

    def reveal(self, node: ast.AST, note: Problem) -> None:
        if self.strict or len(self.frames) == 1:
            self.findings.append(self._locate(self.frame.source.span(node), note))

    def fail(self, node: ast.AST, message: str, fix: str | None = None) -> Unknown:
        return self.refuse(node, Problem(message, fix=fix))

    def unsupported(self, node: ast.AST, message: str, fix: str) -> Unknown:
        return self.refuse(node, Problem(message, diagnostics.UNSUPPORTED, fix=fix))

    def lose(self, node: ast.AST, reason: str) -> Unknown:
        """Give up on a value that is probably a tensor."""
        self._note_loss(self.origin(reason, node))
        return Unknown()

    def unknown(self, node: ast.AST, reason: str) -> Unknown:
        """Give up on a value. That is worth a note only if it is used as a tensor."""
        return Unknown(self.origin(reason, node))

    def used_as_tensor(self, value: Value, node: ast.AST) -> None:
        if not isinstance(value, Unknown):
            return
        here = self.frame.source.span(node)
        loss = value.loss or Origin(_UNEXPLAINED, here)
        nearby = loss.span is not None and loss.span.file == here.file and len(self.frames) == 1
        self._note_loss(loss if nearby else Origin(loss.text, here))

    def final_findings(self) -> list[Finding]:
        """Return the findings of a finished model, less those that others explain or undo."""
        found = [f for f in (*self.findings, *self.losses) if not suspicious.withdrawn(f.problem)]
        vague = [finding for finding in found if finding.problem.message.endswith(_UNEXPLAINED)]
        clear = [finding for finding in found if not finding.problem.message.endswith(_UNEXPLAINED)]
        causes = {f.diagnostic.code for f in clear} - {diagnostics.SUSPICIOUS, diagnostics.REVEAL}
        explained = causes or any(callee.failed for callee in self.callees)
        return clear if explained else clear + vague[:1]

    def _note_loss(self, loss: Origin) -> None:
        if self.strict and loss.span:
            fix = "annotate the value, as in `y: Float32[B, 10] = ...`, or use `@mf.extern`"
            note = Problem(f"the shape is lost here: {loss.text}", diagnostics.UNCHECKED, fix=fix)
            self.losses.append(self._locate(loss.span, note))

    def _is_certain(self, problem: Problem, of_a_call: bool) -> bool:
        if problem.code not in (diagnostics.SHAPE, diagnostics.DTYPE, diagnostics.LITERAL):
            return False
        entry = next((frame.entry for frame in self.frames if frame.is_model), None)
        return of_a_call if entry is None else entry.position.path == self.solver.position.path

    def _locate(self, span: Span, problem: Problem) -> Finding:
        """Place a mistake as deep in the chain of calls as the file being checked reaches."""
        frames = [f for i, f in enumerate(self.frames) if i == 0 or f.site]
        spans = [*(frame.site for frame in frames[1:] if frame.site), span]
        models = [index for index, frame in enumerate(frames) if frame.is_model]
        reach = len(frames) if self.strict or not models else max(models[0], 1)
        home = frames[0].source
        at = max(index for index in range(reach) if frames[index].source is home)
        links = [
            f"in `{frames[i].name}`, {_place(spans[i], home)}" for i in range(at + 1, len(frames))
        ] + [
            f"`{frames[i].name}` is called from {_place(spans[i - 1], home)}"
            for i in range(at, 0, -1)
        ]
        shown = links if len(links) <= 8 else [*links[:4], "...", *links[-3:]]
        diagnostic = Diagnostic(
            problem.code,
            problem.message,
            spans[at],
            (*problem.notes, *shown),
            problem.fix,
            home.line(spans[at].line),
        )
        silenced = any(
            f.source.silences(s, problem.code) for f, s in zip(frames, spans, strict=True)
        )
        return Finding(diagnostic, tuple(spans[models[-1] if models else 0 :]), silenced, problem)


def _place(span: Span, home: Source) -> str:
    return f"line {span.line}" if span.file == home.path else f"{span.file}:{span.line}"
