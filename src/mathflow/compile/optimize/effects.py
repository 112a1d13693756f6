"""What running a piece of code may do, apart from giving a value."""

import ast
from collections.abc import Iterable
from enum import IntEnum
from functools import cached_property

from mathflow.compile.graph import nodes, walk
from mathflow.compile.graph.nodes import Expr, Function, Graph, Region, Statement
from mathflow.compile.optimize.dataflow import ARITHMETIC, SHAPE_QUERIES, result_index
from mathflow.compile.optimize.evaluation_order import first_operand, one_by_one, unpacked_names
from mathflow.shapes import matrices

_CHECKS = frozenset(["require", "expect", "expect_at", "unstacked"])
# Failing on data is no effect, so the check of a declared matrix may be merged or dropped.
_PURE_SUPPORT = SHAPE_QUERIES | matrices.CHECKS.keys() | {"diagonal_of", "max", "min"}
_DIFFERENTIATING = frozenset(
    ["gradient", "gradients", "jacobian", "batch_jacobian", "hessians", "watch", "jvp"]
)
_NUMERIC_BUILTINS = frozenset(["float", "int", "abs", "min", "max"])
_NUMBER_DEPTH = 8


class Effect(IntEnum):
    # It can be merged, moved or dropped.
    PURE = 0
    # It must run where it stands, but changes no tensor: a random op, a check, an unpacking.
    HARMLESS = 1
    # It may do anything, such as assign to a variable or start a tape.
    OPAQUE = 2


class Effects:
    """Answers for one graph, and remembers the answer for each function."""

    def __init__(self, graph: Graph) -> None:
        self._math = {name for name, module in graph.imports.items() if module == "math"}
        self._builtins = _NUMERIC_BUILTINS - graph.names
        self._functions: dict[Function, Effect] = {}
        self._graph = graph

    @cached_property
    def has_tape(self) -> bool:
        """Tell whether the graph's own code may take a gradient."""
        lines = [line for f in self._graph.functions for line in walk.statements(f.body)]
        parts = (part for line in lines for part in walk.expressions(line))
        return any(isinstance(getattr(line, "syntax", None), ast.With) for line in lines) or any(
            isinstance(part, nodes.Attribute | nodes.Name) and part.name in _DIFFERENTIATING
            for part in parts
        )

    def is_pure(self, tree: Expr) -> bool:
        return self.of(tree) is Effect.PURE

    def of(self, code: Expr | Statement) -> Effect:
        """Return the strongest effect among the expressions in some code."""
        return max(map(self.of_node, walk.expressions(code)), default=Effect.PURE)

    def of_node(self, node: Expr) -> Effect:
        """Return the effect of a node, apart from its operands."""
        match node:
            case nodes.Op():
                return Effect.HARMLESS if node.effect else Effect.PURE
            case nodes.Support() if node.name not in _PURE_SUPPORT:
                return Effect.HARMLESS if node.name in _CHECKS else Effect.OPAQUE
            case nodes.Invoke():
                return self._of_function(node.function)
            case nodes.Python() if result_index(node) is not None:
                return Effect.PURE
            case nodes.Python() if not self._is_arithmetic(node, _NUMBER_DEPTH):
                return Effect.HARMLESS if self._is_plain_test(node) else Effect.OPAQUE
        return Effect.PURE

    def _is_plain_test(self, node: nodes.Python) -> bool:
        """Comparing an object, or looking for an item in it, may run any of its code."""
        match node.syntax:
            case ast.Compare(ops=ops) if all(isinstance(op, ast.Is | ast.IsNot) for op in ops):
                return True
            case ast.Compare() | ast.BoolOp():
                return all(map(self._is_plain_data, node.operands))
        return False

    def _is_plain_data(self, node: Expr) -> bool:
        """Tell whether a value is a tensor, a number or the like, and so has no code of its own."""
        match node:
            case nodes.Literal() | nodes.Op() | nodes.Support("size" | "sizes" | "shape"):
                return True
            case nodes.Sequence():
                return all(map(self._is_plain_data, node.items))
            case nodes.Python() if self._is_plain_test(node):
                return True
        return walk.type_of(node) is not None or self._is_arithmetic(node, _NUMBER_DEPTH)

    def of_statement(self, statement: Statement) -> Effect:
        """A jump counts as opaque, since nothing may be put off until after it."""
        if isinstance(statement, nodes.Assign):
            return self.of(statement)
        if not isinstance(statement, nodes.Verbatim):
            return Effect.OPAQUE
        # Unpacking anything else may run a generator.
        unpacks = unpacked_names(statement) and isinstance(
            first_operand(statement), nodes.Op | nodes.Support | nodes.Sequence
        )
        tests = isinstance(statement.syntax, ast.Assert | ast.If) and all(
            map(self._is_plain_data, statement.operands)
        )
        if not (unpacks or tests or isinstance(statement.syntax, ast.Expr)):
            return Effect.OPAQUE
        inside = (self.of_statement(line) for region in statement.regions for line in region)
        return max(Effect.HARMLESS, self.of(statement), *inside)

    def runs(self, region: Region) -> list[Region]:
        """Cut a region after each statement that has an opaque effect."""
        runs: list[Region] = [[]]
        for statement in region:
            runs[-1].append(statement)
            if self.of_statement(statement) is Effect.OPAQUE:
                runs.append([])
        return [run for run in runs if run]

    def _of_function(self, function: Function) -> Effect:
        if function not in self._functions:
            # The answer for a function that calls itself.
            self._functions[function] = Effect.OPAQUE
            effects = [
                self.of(line) if isinstance(line, nodes.Return) else self.of_statement(line)
                for written in function.body
                for line in one_by_one(written)
            ]
            self._functions[function] = max(effects, default=Effect.PURE)
        return self._functions[function]

    def _is_arithmetic(self, node: Expr, depth: int) -> bool:
        """Tell whether this is arithmetic on Python numbers and sizes, such as `math.sqrt(d)`."""
        match node:
            case nodes.Name() | nodes.Attribute():
                return node.scalar
            case nodes.Literal():
                return isinstance(node.value, int | float)
            case nodes.Support():
                return node.name == "size" or node.name in ARITHMETIC
            case nodes.Python() if depth:
                inputs = self._arithmetic_inputs(node)
                return inputs is not None and all(self._is_arithmetic(x, depth - 1) for x in inputs)
        return False

    def _arithmetic_inputs(self, node: nodes.Python) -> Iterable[Expr] | None:
        parts: list[ast.expr]
        match node.syntax:
            case ast.BinOp(left=left, right=right):
                parts = [left, right]
            case ast.UnaryOp(operand=operand):
                parts = [operand]
            case ast.Call(func=callee, args=parts, keywords=[]) if self._is_math(callee, node):
                pass
            case _:
                return None
        if not all(isinstance(part, nodes.Hole | ast.Constant) for part in parts):
            return None
        return [node.operands[part.index] for part in parts if isinstance(part, nodes.Hole)]

    def _is_math(self, callee: ast.expr, call: nodes.Python) -> bool:
        match call.operands[callee.index] if isinstance(callee, nodes.Hole) else callee:
            case nodes.Name(name=name):
                return name in self._builtins
            case nodes.Attribute(owner=nodes.Name(name=name)):
                return name in self._math
            case ast.Attribute(value=ast.Name(id=name)):
                return name in self._math
        return False
