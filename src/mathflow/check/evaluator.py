"""The state of one evaluation, and the few entry points through which its parts reach each other.

The evaluator runs Python on what is known of values. It reports what is wrong, and records what it
sees. Expressions, statements, calls and libraries each have a module of their own, and
`interpreter.py` connects the entry points to them.
"""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import Flag, auto
from functools import partial
from operator import attrgetter
from typing import NamedTuple, Protocol

from mathflow import diagnostics, limits
from mathflow.check.expansion import Expansion
from mathflow.check.state import certainty
from mathflow.check.state.findings import Finding
from mathflow.check.state.frames import Frame, Trace
from mathflow.check.state.literal_uses import LiteralUses
from mathflow.check.state.observations import Context, Lost, Observation, Seen
from mathflow.check.state.patterns import Bindings, Path
from mathflow.check.state.scopes import Class, Scope
from mathflow.check.state.store import Cell, Store
from mathflow.check.state.switches import Switch
from mathflow.check.state.values import (
    ALREADY_REPORTED,
    Function,
    Instance,
    Invocation,
    Range,
    Value,
)
from mathflow.diagnostics import Diagnostic
from mathflow.ops import suspicious
from mathflow.ops.doubts import Doubt
from mathflow.ops.values import Problem, Unknown
from mathflow.shapes.conditions import Condition
from mathflow.shapes.origin import Mention, Note, Origin, Span
from mathflow.shapes.size import Size, Symbol
from mathflow.shapes.solver import Position, Solver
from mathflow.shapes.tensor import Tensor

_is_model = attrgetter("is_model")
_UNEXPLAINED = "the type of this value is not known"


class Mode(Flag):
    """What an evaluation is for. It starts as PLAIN or PROOF, and the others hold for a part."""

    # Code without declared sizes, where only a certain failure is an error.
    PLAIN = 0
    # A model, which must hold for every size that its signature admits.
    PROOF = auto()
    # Code such as `__init__`, which is run only for the objects that it makes.
    SETUP = auto()
    ANNOTATION = auto()
    # The objects being made stand for a parameter's, of which only annotations are known.
    GUESS = auto()


class Session(Protocol):
    """What an evaluation asks of, and tells to, the check that it is a part of."""

    reuses_proofs: bool

    @property
    def too_deep(self) -> bool: ...
    def poll(self) -> None: ...
    def expand(self, function: Function) -> Expansion | None: ...
    def standing_proof(self, model: Function) -> Expansion | None: ...
    def defined(self, function: Function, ev: Evaluator, promoted: bool = False) -> None: ...
    def constructed(self, instance: Instance, ev: Evaluator) -> None: ...
    def example_of(self, cls: Class, ev: Evaluator) -> Instance | None: ...
    def tensorflow_has(self, name: str) -> bool: ...
    def may_be_given_variables(self, model: Function) -> bool: ...
    def switch_at_start(self, switch: Switch, ev: Evaluator) -> Value: ...


class Checkpoint(NamedTuple):
    findings: int
    requirements: int
    log: int
    losses: int
    position: Position


class Evaluator(ABC):
    def __init__(
        self, session: Session, bottom: Frame, store: Store, mode: Mode, literal_uses: LiteralUses
    ) -> None:
        self.session = session
        self.store = store
        self.literal_uses = literal_uses
        self.solver = Solver()
        self.frames = [bottom]
        self.traces: list[Trace] = []
        self.findings: list[Finding] = []
        self.log: list[tuple[Context, ast.AST, Observation]] = []
        # Shapes lost in the current statement, noted when it ends unless it restores or drops them.
        self.losses: list[Finding] = []
        # The symbols that a call's arguments determine, and where in the arguments each lies.
        self.inputs: dict[Symbol, Path] = {}
        # The default of each setting that is a symbol here, such as a field of a config.
        self.defaults: dict[Symbol, int] = {}
        # The symbol for each choice between two sizes, by the condition and the two.
        self.cases: dict[tuple[Condition, Size, Size], Symbol] = {}
        self.callees: list[Expansion] = []
        self._mode = mode
        # `Mode.PROOF` is in the mode. Nearly every step asks, and a test of a flag is slow.
        self.proving = Mode.PROOF in mode
        # The latest tensor that a loop could count by, with what it is in terms of sizes.
        self.counter: tuple[Tensor, Range | Condition] | None = None
        self.steps = 0
        self.budget = limits.EVALUATION_STEPS if self.proving else limits.PLAIN_STEPS
        # The truth of each undecided test of plain code, by its text and its variables' values.
        self.tests: dict[tuple[object, ...], tuple[Condition, object]] = {}
        # How many layers and instances were made. A loop that makes none is cheap to summarise.
        self.objects_made = 0
        # The functions that plain code was seen to call, and so need no reading of their own.
        self.followed: set[ast.AST] = set()
        self.depth = 0

    @property
    def mode(self) -> Mode:
        return self._mode

    @contextmanager
    def also(self, mode: Mode, without: Mode = Mode.PLAIN) -> Iterator[None]:
        before, self._mode = self._mode, (self._mode | mode) & ~without
        self.proving = Mode.PROOF in self._mode
        try:
            yield
        finally:
            self._mode, self.proving = before, Mode.PROOF in before

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def traced(self) -> bool:
        """Tell whether this code runs in a graph, where tensors have no values."""
        return any(map(_is_model, self.frames))

    @property
    def in_plain_code(self) -> bool:
        """Tell whether this code is neither being proved nor running in a model's graph."""
        return not (self.proving or self.traced)

    @property
    def exhausted(self) -> bool:
        return self.steps > self.budget

    def switch(self, switch: Switch) -> Cell:
        at_start = partial(self.session.switch_at_start, switch, self)
        return self.store.program_cell(switch.key, at_start)

    # Running

    @abstractmethod
    def eval(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def run(self, block: list[ast.stmt]) -> bool:
        """Run statements. Return whether control can reach their end."""

    @abstractmethod
    def call(self, callee: Value, call: Invocation) -> Value: ...

    @abstractmethod
    def attribute(self, owner: Value, name: str, node: ast.AST) -> Value: ...

    @abstractmethod
    def run_unchecked(
        self, function: Function, arguments: dict[str, Value], bindings: Bindings
    ) -> Value:
        """Run a function's body, without holding the arguments to its signature."""

    def annotation(self, node: ast.expr, scope: Scope) -> Value:
        """Evaluate an annotation, which leaves no trace."""
        frame = Frame(self.frame.source, scope, Context(None))
        with self.also(Mode.ANNOTATION), self.quietly(), self.entering(frame):
            return self.eval(node)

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
        start = self.checkpoint()
        try:
            with self.also(Mode.SETUP if self.proving else Mode.PLAIN, without=Mode.PROOF):
                yield
        finally:
            facts = self.solver.facts
            self.roll_back(start)
            self.solver.position = Position(facts, start.position.path)

    # Recording

    def observe(self, node: ast.AST, observation: Observation) -> None:
        if self.proving or self.frames[-1].source is self.frames[0].source:
            self.log.append((self.frames[-1].context, node, observation))

    def last_value(self, node: ast.AST) -> Value:
        """Return what an expression gave when it was last evaluated."""
        seen = (found for _, syntax, found in reversed(self.log) if syntax is node)
        return next((found.value for found in seen if isinstance(found, Seen)), None)

    def origin(self, text: str, node: ast.AST) -> Origin:
        return Origin(text, self.frame.source.span(node))

    # Reporting

    def refuse(self, node: ast.AST, problem: Problem, *, of_a_call: bool = False) -> Unknown:
        """Report a mistake, and return the value that causes no further one."""
        span = self.frame.source.span(node)
        if isinstance(problem, Doubt) and self.in_plain_code:
            problem = problem.as_warning()
        if self.proving or self._is_misuse_of_a_model(problem, of_a_call):
            self.findings.append(self._locate(span, problem))
        elif self._is_certain(problem):
            self.findings.append(replace(self._locate(span, problem), in_plain_code=True))
        return ALREADY_REPORTED

    def python_error(self, node: ast.AST, problem: Problem | str) -> Unknown:
        """Report a mistake that has nothing to do with tensors. Plain code has other tools."""
        if self.in_plain_code:
            return Unknown()
        return self.refuse(node, Problem(problem) if isinstance(problem, str) else problem)

    def reveal(self, node: ast.AST, note: Problem) -> None:
        if self.proving or len(self.frames) == 1:
            self.findings.append(self._locate(self.frame.source.span(node), note))

    def fail(self, node: ast.AST, message: str, fix: str | None = None) -> Unknown:
        return self.refuse(node, Problem(message, fix=fix))

    def unsupported(self, node: ast.AST, message: str, fix: str) -> Unknown:
        return self.refuse(node, Problem(message, diagnostics.UNSUPPORTED, fix=fix))

    def lose(self, node: ast.AST, reason: str) -> Unknown:
        """Give up on a value that is probably a tensor."""
        self._note_loss(self.origin(reason, node))
        self.observe(node, Lost(reason))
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
        if self.proving and loss.span:
            fix = "annotate the value, as in `y: Float32[B, 10] = ...`, or use `@mf.extern`"
            note = Problem(f"the shape is lost here: {loss.text}", diagnostics.UNCHECKED, fix=fix)
            self.losses.append(self._locate(loss.span, note))

    def _is_misuse_of_a_model(self, problem: Problem, of_a_call: bool) -> bool:
        path = self.solver.position.path
        if not certainty.is_failure(problem.code) or certainty.is_caught(path):
            return False
        entry = next((frame.entry for frame in self.frames if frame.is_model), None)
        return of_a_call if entry is None else entry.position.path == path

    def _is_certain(self, problem: Problem) -> bool:
        worth_telling = certainty.is_failure(problem.code) or problem.code == diagnostics.SUSPICIOUS
        as_written = self._mode == Mode.PLAIN and not self.traced
        return worth_telling and as_written and certainty.is_reachable(self.solver.position.path)

    def _locate(self, span: Span, problem: Problem) -> Finding:
        """Place a mistake as deep in the chain of calls as the file being checked reaches."""
        frames = [f for i, f in enumerate(self.frames) if i == 0 or f.site]
        spans = [*(frame.site for frame in frames[1:] if frame.site), span]
        models = [index for index, frame in enumerate(frames) if frame.is_model]
        reach = len(frames) if self.proving or not models else max(models[0], 1)
        home = frames[0].source
        at = max(index for index in range(reach) if frames[index].source is home)
        below = [
            Mention(f"in `{frames[i].name}`", spans[i], "{}, {}")
            for i in range(at + 1, len(frames))
        ]
        above = [
            Mention(f"`{frames[i].name}` is called", spans[i - 1], "{} from {}")
            for i in range(at, 0, -1)
        ]
        links: list[str] = [Note(mention) for mention in (*below, *above)]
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
