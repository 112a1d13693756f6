"""The syntax that a Python type checker would misjudge, because it means more in a model.

`[[1]] @ [[2]]` is a product there, and a name may hold a list and later a tensor. The mypy plugin
hides these places from mypy.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from mathflow import diagnostics
from mathflow.check.analysis import Analysis
from mathflow.check.contracts import hints
from mathflow.check.expansion import Expansion
from mathflow.check.library_objects import LibraryObject
from mathflow.check.project import Project
from mathflow.check.semantics import containers
from mathflow.check.state.findings import ignored_places
from mathflow.check.state.frames import Frame
from mathflow.check.state.observations import Applied, Context
from mathflow.check.state.values import External, Function, List, ShapeOf, Truth, Value
from mathflow.check.stubs.registry import Stub
from mathflow.check.syntax.source import deep_recursion
from mathflow.ops.values import Problem, Scalar, Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.origin import Span
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor


class Treatment(Enum):
    # An expression is still checked within, but has another type for whatever uses it.
    ANY = auto()
    # That type fits every declared result.
    FITS = auto()
    BOOL = auto()
    INT = auto()
    FLOAT = auto()
    # `Float32[B, 2 * H]` loses its axes, which mypy would refuse in an alias.
    TENSOR_TYPE = auto()
    # A base class from TensorFlow becomes one that may be subclassed.
    BASE = auto()
    # A function needs no return annotation.
    MODEL = auto()


class TensorCode:
    """What to do with each such piece of one checked file, going by what was seen there."""

    def __init__(self, project: Project, path: Path, analysis: Analysis, has_stubs: bool) -> None:
        """`has_stubs` tells whether the type checker has stubs for TensorFlow."""
        self.treatments: dict[ast.AST, Treatment] = {}
        # The arguments of `reveal_type` that have a shape. Of others, a type checker says more.
        self.revealed: set[Span] = set()
        self.ignored = list(analysis.ignored)
        self._scope, self._has_stubs = project.load(path), has_stubs
        self._values: defaultdict[ast.AST, list[Value]] = defaultdict(list)
        self._ops: set[ast.AST] = set()
        self._traced: set[ast.AST] = set()
        with deep_recursion():
            # In a file that cannot reach a model, all syntax means what it does in Python.
            if project.uses_mathflow(path):
                self._gather(analysis.models.values())
                helpers = list(self._helpers_of_other_modules(project))
                self._gather(helpers)
                findings = (finding for helper in helpers for finding in helper.findings)
                self.ignored += ignored_places(findings, self._scope.source)
                models = (f.node for f in self._scope.defined() if f.role == "model")
                self.treatments |= dict.fromkeys(models, Treatment.MODEL)
                self._visit(self._scope.source.tree, set())
            self._take_over_reveals(analysis)

    def _gather(self, expansions: Iterable[Expansion]) -> None:
        pending = [expansion.context for expansion in expansions]
        while pending:
            context = pending.pop()
            pending += context.children.values()
            self._traced.update([context.function.node] if context.function else [])
            for node in context.observed:
                self._values[node] += context.values(node)
                self._ops.update([node] if context.all(node, Applied) else [])

    def _helpers_of_other_modules(self, project: Project) -> Iterator[Expansion]:
        """Expand plain functions that take or give tensors. Models elsewhere may call them."""
        for function in self._scope.defined():
            if function.node not in self._traced and _is_annotated_with_tensors(project, function):
                yield project.prove(function)

    def _take_over_reveals(self, analysis: Analysis) -> None:
        found = (*analysis.diagnostics, *analysis.silenced)
        asked = {diagnostic.span for diagnostic in found if diagnostic.code == diagnostics.REVEAL}
        for typed in analysis.spans.types if asked else ():
            in_model = self._values.get(typed.node, ())
            if typed.span in asked and (
                any(map(_has_shape, typed.values)) or any(map(_is_literal_array, in_model))
            ):
                self.revealed.add(typed.span)
        for node in ast.walk(self._scope.source.tree) if self.revealed else ():
            match node:
                case ast.Call(callee, [shown]) if self._scope.source.span(shown) in self.revealed:
                    if ast.unparse(callee).rpartition(".")[2] == "reveal_type":
                        self.treatments[callee] = Treatment.ANY

    def _visit(self, node: ast.AST, bound: set[str]) -> None:
        """Treat a node after its parts. `bound` gathers the names that its function has set."""
        if isinstance(node, ast.FunctionDef):
            bound = set()
        for child in ast.iter_child_nodes(node):
            self._visit(child, bound)
        if self._is_tensor_operation(node):
            self._hide_operands(node)
        elif isinstance(node, ast.expr) and self._is_tensorflow(node):
            self.treatments[node] = Treatment.ANY
        match node:
            case ast.arg(name) | ast.AnnAssign(ast.Name(name)):
                bound.add(name)
            case ast.Assign(targets, value):
                names = {n.id for t in targets for n in ast.walk(t) if isinstance(n, ast.Name)}
                for part in getattr(value, "elts", []) if isinstance(value, ast.Tuple) else [value]:
                    if names & bound and any(map(_is_literal_array, self._values[part])):
                        self.treatments.setdefault(part, Treatment.ANY)
                bound |= names
            case ast.Compare(tested, [ast.Is() | ast.IsNot()]):
                self.treatments.pop(tested, None)  # mypy can narrow only what it sees.
            case ast.Call(ast.Name("isinstance"), arguments):
                for argument in arguments:
                    self.treatments.pop(argument, None)
            case ast.Return(value) if value and not isinstance(value, ast.Constant):
                kinds = {_result_kind(seen) for seen in self._values[node] + self._values[value]}
                if kind := Treatment.FITS if Treatment.FITS in kinds else _only(kinds):
                    self.treatments[value] = kind
            case ast.Subscript(base) if self._is_tensor_type(base):
                self.treatments.pop(base, None)
                self.treatments[node] = Treatment.TENSOR_TYPE
            case ast.ClassDef(bases=bases, body=body):
                # The stubs' classes are generic, which the real ones are not.
                if not self._has_stubs or not self._traced.isdisjoint(body):
                    for base in bases:
                        if _is_of_tensorflow(self._global(base)):
                            self.treatments[base] = Treatment.BASE

    def _is_tensor_operation(self, node: ast.AST) -> bool:
        if not _operands(node):
            return False
        results = self._values[node]
        if node in self._ops or any(isinstance(result, Tensor) for result in results):
            return True
        # Arithmetic on literals that the engine has refused is not to be refused twice.
        refused = isinstance(node, ast.AugAssign) or any(isinstance(r, Unknown) for r in results)
        operands = (v for operand in _operands(node) for v in self._values[operand])
        return refused and any(map(_is_literal_array, operands))

    def _hide_operands(self, node: ast.AST) -> None:
        for operand in _operands(node):
            # An operation on hidden operands is `Any` already, and long sums must not get deeper.
            if not isinstance(operand, ast.BinOp) or not self._is_tensor_operation(operand):
                self.treatments[operand] = Treatment.ANY

    def _is_tensorflow(self, node: ast.expr) -> bool:
        values = self._values[node]
        is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        # Where it may be None, mypy's check for that is worth keeping.
        certain = all(value is not None for value in values)
        return is_read and certain and any(map(_is_of_tensorflow, values))

    def _is_tensor_type(self, node: ast.expr) -> bool:
        found = self._values[node][0] if self._values[node] else self._global(node)
        owner, _, name = found.name.rpartition(".") if isinstance(found, External) else ("", "", "")
        return owner.startswith("mathflow") and name in dtypes.BY_TITLE

    def _global(self, node: ast.expr) -> Value:
        """Return what a dotted name means at the top level."""
        root = node
        while isinstance(root, ast.Attribute):
            root = root.value
        if not isinstance(root, ast.Name):
            return Unknown()
        scope = self._scope
        ev = scope.project.evaluator(Frame(scope.source, scope, Context(None)))
        return ev.annotation(node, scope)


def _is_annotated_with_tensors(project: Project, function: Function) -> bool:
    ev = project.outside(function)
    with suppress(Problem):
        declared = hints.of_function(ev, function).values()
        return any(hints.has_tensors(ev, pattern) for pattern in declared)
    return False


def _has_shape(value: Value) -> bool:
    return any(
        isinstance(leaf, Tensor | ShapeOf) or (isinstance(leaf, Size) and not leaf.flexible)
        for leaf in containers.leaves(value)
    )


def _operands(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.BinOp(left, _, right):
            return [left, right]
        case ast.Compare(left, _, others):
            return [left, *others]
        case ast.UnaryOp(_, only) | ast.AugAssign(value=only) | ast.Call(ast.Name("abs"), [only]):
            return [only]
    return []


def _is_of_tensorflow(value: Value) -> bool:
    if isinstance(value, External):
        return value.name.partition(".")[0] == "tf"
    is_object = isinstance(value, LibraryObject) and not isinstance(value, Stub)
    return is_object or isinstance(value, Tensor | ShapeOf)


def _is_literal_array(value: Value) -> bool:
    leaves = list(containers.leaves(value)) if isinstance(value, List) else []
    return bool(leaves) and all(
        isinstance(leaf, int | float | complex | Size | Scalar | Tensor) for leaf in leaves
    )


def _result_kind(value: Value) -> Treatment | None:
    """Return a type for a result, since `--strict` refuses to return `Any`."""
    if any(isinstance(leaf, Tensor | ShapeOf | Unknown) for leaf in containers.leaves(value)):
        return Treatment.FITS
    if isinstance(value, bool | Truth) or value == Scalar("bool"):
        return Treatment.BOOL
    if isinstance(value, float) or value == Scalar("float"):
        return Treatment.FLOAT
    return Treatment.INT if isinstance(value, int | Size) else None


def _only(kinds: set[Treatment | None]) -> Treatment | None:
    return next(iter(kinds)) if len(kinds) == 1 else None
