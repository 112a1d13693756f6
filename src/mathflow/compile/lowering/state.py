"""What lowering knows while it is inside one function."""

from __future__ import annotations

import ast
import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias, TypeVar

from mathflow import limits
from mathflow.check.semantics import containers
from mathflow.check.semantics.untraceable import TOO_DEEP
from mathflow.check.state.observations import Carried, Context, Idiom, Observation, Tested
from mathflow.check.syntax import names
from mathflow.compile.graph import nodes
from mathflow.compile.graph.nodes import Expr, Hole, Region, Slot
from mathflow.compile.lowering.module import ModuleBuilder
from mathflow.compile.lowering.problems import refusal
from mathflow.errors import SourceError
from mathflow.shapes.origin import Span
from mathflow.shapes.size import Symbol
from mathflow.shapes.tensor import Tensor

_Syntax = TypeVar("_Syntax", bound=ast.AST)


@dataclass(frozen=True)
class Flow:
    """What comes after a block. The sets are kept only in functions with tensor control flow."""

    live: set[str] = field(default_factory=set)
    live_at_jump: set[str] = field(default_factory=set)
    # Reaching its end returns from the function.
    last: bool = False


LowerBlock: TypeAlias = Callable[["Lowering", list[ast.stmt], Flow], Region]


class Lowering:
    def __init__(self, module: ModuleBuilder, context: Context, block: LowerBlock) -> None:
        assert context.function is not None
        self.module, self.graph = module, module.graph
        # How the parts of a statement get back to lowering the blocks inside it.
        self.block = partial(block, self)
        self.function, self.root, self.context = context.function, context, context
        self.optimize = self.function.optimize and module.optimize
        self._originals = {_place(node): node for node in _statements(self.function.node)}
        # The variables of each function or comprehension around the current syntax.
        self.scopes: list[frozenset[str]] = []
        self.enclosing: list[names.FunctionNode] = []
        # The current statement, and the variables that may be read after it.
        self.statement: tuple[ast.AST, set[str]] = self.function.node, set()
        self._graph_blocks = 0
        # What removing jumps has added: variables, expressions that are nodes already, tests of
        # flags that may be Python bools, and the statements that only lead to a `return`.
        self.introduced: set[str] = set()
        self.lowered: dict[ast.expr, Expr] = {}
        self.maybe_python: set[ast.expr] = set()
        self.dead_ends: set[ast.stmt] = set()
        # For each function, the variables that hold Python's own values and outlast a block which a
        # jump skips. A graph cannot hand them on, so its functions declare them `nonlocal`.
        self.python_only: defaultdict[ast.AST, set[str]] = defaultdict(set)
        self._observed: list[tuple[Context, ast.AST]] = []
        # For each function, its closures, with the first line on which each may exist.
        self.closures: dict[ast.AST, dict[ast.AST, int]] = {}
        self._first_bindings: dict[ast.AST, dict[str, tuple[int, int]]] = {}
        # Statements for the top of the function, which read sizes and dtypes from its parameters.
        self.preamble: Region = []
        self.readers: dict[object, str] = {}
        self.named: dict[Symbol, str] = {}
        # The reads of literals that were made tensors where they are assigned.
        self.hoisted: dict[ast.AST, Tensor] = {}
        # AutoGraph cannot convert a `return` in a `with`, should a tensor turn out to decide it.
        self.uncertain_exits = {
            node for node in names.body_of(self.function.node) if self._may_return_early(node)
        }
        self.has_tensor_flow = bool(self.uncertain_exits) or any(
            Tested("tensor") in seen for seen in context.observed.values()
        )

    def _may_return_early(self, statement: ast.AST) -> bool:
        """Tell whether this is a `with` that returns on a test which is a tensor in some traces."""
        inside = list(names.in_scope([statement])) if isinstance(statement, ast.With) else []
        return not any(isinstance(node, ast.For | ast.While) for node in inside) and any(
            Tested("unknown") in self.context.all(node.test, Tested)
            or self.module.flow.carries(self.context, node.test)
            for node in inside
            if isinstance(node, ast.If)
            if any(isinstance(part, ast.Return) for part in names.in_scope([node]))
        )

    def span(self, node: ast.AST) -> Span:
        return self.function.source.span(node)

    def written(self, node: ast.expr) -> nodes.Written | None:
        """Return an expression as the user wrote it, if they did and its position is true."""
        return nodes.Written(self.function.source, node) if node in self._placed else None

    @cached_property
    def _placed(self) -> set[ast.AST]:
        # Before Python 3.12, the parts of an f-string have no true positions.
        found: list[ast.AST] = [self.function.node]
        for node in found:
            if not isinstance(node, ast.JoinedStr | ast.Constant | ast.Name):
                found += ast.iter_child_nodes(node)
        return set(found)

    def written_statement(self, node: ast.stmt) -> nodes.Written | None:
        """Return the user's statement that this is, or is a rearrangement of."""
        original = self._originals.get(_place(node))
        return nodes.Written(self.function.source, original) if original else None

    def is_local(self, name: str) -> bool:
        return name in self.introduced or any(name in scope for scope in self.scopes)

    def new_variable(self, wanted: str) -> str:
        self.introduced.add(name := self.graph.new_name(wanted))
        return name

    def observe(self, node: ast.AST, observations: Iterable[Observation]) -> None:
        """Describe syntax that lowering has made as if the checker had seen it."""
        self.context.observed[node] += observations
        self._observed.append((self.context, node))

    def finish(self) -> None:
        """Leave the checker's records as they were, since other passes read them."""
        for context, node in self._observed:
            context.observed.pop(node, None)

    def is_bound_before(self, name: str, node: ast.stmt | ast.expr) -> bool:
        """Tell whether a variable is a parameter, or is assigned somewhere above some syntax."""
        function = self.enclosing[-1]
        if function not in self._first_bindings:
            stores = (n for n in names.in_scope(names.body_of(function)) if isinstance(n, ast.Name))
            found = [((n.lineno, n.col_offset), n.id) for n in stores if type(n.ctx) is ast.Store]
            given = [p.arg for p in names.parameters(function.args)]
            found += [((0, 0), name) for name in (*given, *names.declared(function).nonlocals)]
            self._first_bindings[function] = {name: at for at, name in sorted(found, reverse=True)}
        first, here = self._first_bindings[function].get(name), (node.lineno, node.col_offset)
        return name in self.introduced or (first is not None and first < here)

    def live_after(self, node: ast.expr) -> set[str]:
        """Return the variables that may be read after an expression of the current statement."""
        statement, live = self.statement
        others = set(ast.walk(statement)) - set(ast.walk(node))
        return live | {n.id for n in others if isinstance(n, ast.Name) and type(n.ctx) is ast.Load}

    @cached_property
    def carried(self) -> set[str]:
        """The variables that some branch or loop on a tensor changes."""
        observed = self.root.observed.values()
        return {seen.name for each in observed for seen in each if isinstance(seen, Carried)}

    def refusal(self, node: ast.AST, message: str, fix: str) -> SourceError:
        span = self.span(node)
        return refusal(span, message, fix, self.function.source.line(span.line))

    @contextmanager
    def in_graph_block(self, node: ast.stmt) -> Iterator[None]:
        # The checker counts the levels of the source. Flags for jumps and short chains add some.
        if self._graph_blocks >= limits.BRANCH_DEPTH:
            raise self.refusal(node, TOO_DEEP.message, TOO_DEEP.fix or "")
        self._graph_blocks += 1
        try:
            yield
        finally:
            self._graph_blocks -= 1

    @contextmanager
    def inside(self, node: names.FunctionNode | names.Comprehension) -> Iterator[None]:
        context, enclosing = self.context, self.enclosing
        if isinstance(node, names.FunctionNode):
            self.scopes.append(names.declared(node).locals)
            self.enclosing = [*enclosing, node]
            # Code that we cannot see may call it, so nothing that was seen in it can be relied on.
            self.context = Context(self.function) if node in self.root.escaped else context
        else:
            self.scopes.append(names.targets(node))
        try:
            yield
        finally:
            self.scopes.pop()
            self.context, self.enclosing = context, enclosing

    def type_of(self, node: ast.AST) -> Tensor | None:
        values = self.context.values(node)
        first = values[0] if values else None
        if not isinstance(first, Tensor):
            return None
        same = all(
            isinstance(v, Tensor) and v == first and v.form == first.form for v in values[1:]
        )
        return first if same else None

    def stated(self, node: ast.AST) -> str | None:
        """Return the type that a statement's line shows."""
        values = self.context.values(node)
        types = list(
            dict.fromkeys(
                containers.format_type(v) for v in values[:64] if containers.holds_tensors(v)
            )
        )
        return ", then ".join(types[:3]) + ", ..." * (len(types) > 3) if types else None

    def tested(self, node: ast.AST) -> Literal["python", "tensor"]:
        """Tell what a condition or a loop runs on. If that is not sure, AutoGraph finds out."""
        kinds = {seen.on for seen in self.context.all(node, Tested)}
        self.graph.needs_autograph |= len(kinds) > 1 or "unknown" in kinds
        return "tensor" if kinds == {"tensor"} else "python"

    def is_idiom(self, node: ast.AST, form: str) -> bool:
        seen = self.context.always(node, Idiom)
        return seen is not None and seen.form == form


def _place(node: ast.stmt) -> object:
    return type(node), getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def _statements(root: ast.AST) -> Iterator[ast.stmt]:
    for statement in (statement for block in names.blocks(root) for statement in block):
        yield statement
        yield from _statements(statement)


class Template:
    """Copies syntax, with a `Hole` for each expression that is read and a `Slot` for each block."""

    def __init__(
        self,
        lower: Callable[[ast.expr], Expr],
        block: Callable[[list[ast.stmt]], Region] | None = None,
    ) -> None:
        self.lower, self.block = lower, block
        self.operands: list[Expr] = []
        self.regions: list[Region] = []

    def hole(self, operand: Expr) -> Hole:
        self.operands.append(operand)
        return Hole(len(self.operands) - 1)

    def copy(self, node: _Syntax) -> _Syntax:
        clone = copy.copy(node)
        for name, value in ast.iter_fields(node):
            setattr(clone, name, None if name in ("annotation", "returns") else self._field(value))
        return clone

    def _field(self, value: Any) -> Any:
        if isinstance(value, list) and value and isinstance(value[0], ast.stmt) and self.block:
            self.regions.append(self.block(value))
            return [Slot(len(self.regions) - 1)]
        if isinstance(value, list):
            return [self._field(item) for item in value]
        if not isinstance(value, ast.AST):
            return value
        if isinstance(value, ast.MatchValue) and isinstance(value.value, ast.Attribute):
            # The dot must stay, as a bare name in a pattern would capture and not compare.
            return ast.MatchValue(self.copy(value.value))
        written = isinstance(getattr(value, "ctx", None), ast.Store | ast.Del)
        structural = isinstance(value, ast.Starred | ast.FormattedValue | ast.Constant | ast.Slice)
        if isinstance(value, ast.expr) and not written and not structural:
            return self.hole(self.lower(value))
        return self.copy(value)
