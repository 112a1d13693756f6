"""What lowering knows while it is inside one function."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Literal, TypeVar

from mathflow.check.semantics import containers
from mathflow.check.state.observations import Context, Idiom, Tested
from mathflow.check.syntax import names
from mathflow.compile.graph import nodes
from mathflow.compile.graph.nodes import Expr, Hole, Region, Slot
from mathflow.compile.lowering.module import ModuleBuilder
from mathflow.shapes.origin import Span
from mathflow.shapes.size import Symbol
from mathflow.shapes.tensor import Tensor

_Syntax = TypeVar("_Syntax", bound=ast.AST)


class Lowering:
    def __init__(self, module: ModuleBuilder, context: Context) -> None:
        assert context.function is not None
        self.module, self.graph = module, module.graph
        self.function, self.root, self.context = context.function, context, context
        self.optimize = self.function.optimize and module.optimize
        self._originals = {_place(node): node for node in _statements(self.function.node)}
        # The variables of each function or comprehension around the current syntax.
        self.scopes: list[frozenset[str]] = []
        # The variables that rearranging jumps has added.
        self.introduced: set[str] = set()
        self.enclosing: list[names.FunctionNode] = []
        # Statements for the top of the function, which read sizes and dtypes from its parameters.
        self.preamble: Region = []
        self.readers: dict[object, str] = {}
        self.named: dict[Symbol, str] = {}
        # The reads of literals that were made tensors where they are assigned.
        self.hoisted: dict[ast.AST, Tensor] = {}
        self.has_tensor_flow = any(Tested("tensor") in seen for seen in context.observed.values())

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
        spelled = list(
            dict.fromkeys(
                containers.format_type(v) for v in values[:64] if containers.holds_tensors(v)
            )
        )
        return ", then ".join(spelled[:3]) + ", ..." * (len(spelled) > 3) if spelled else None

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


def python(text: str, *operands: Expr, type: Tensor | None = None) -> nodes.Python:
    """Return a node for a piece of Python in which `_0`, `_1`... stand for the operands."""
    return nodes.Python(_with_holes(ast.parse(text, mode="eval").body), operands, type)


def statement(text: str, span: Span, *operands: Expr, stated: str | None = None) -> nodes.Verbatim:
    syntax = _with_holes(ast.parse(text).body[0])
    return nodes.Verbatim(syntax, operands, (), frozenset(names.bound([syntax])), stated, span=span)


def _with_holes(syntax: _Syntax) -> _Syntax:
    class Holes(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            numbered = (
                node.id[0] == "_" and node.id[1:].isdigit() and isinstance(node.ctx, ast.Load)
            )
            return Hole(int(node.id[1:])) if numbered else node

    result: _Syntax = Holes().visit(syntax)
    return result
