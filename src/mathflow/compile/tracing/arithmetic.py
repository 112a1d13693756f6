"""How Python's arithmetic is done on dynamic sizes.

Sums of sizes stay int32, as `tf.shape` gives them. Whatever could outgrow that or is fractional is
*real*: it is computed in float64, which is Python's float and holds each integer below 2**53. A
real integer is checked and narrowed where it is used as a size again.
"""

from __future__ import annotations

import ast
from typing import Literal, TypeAlias

from mathflow.check.state.observations import Applied, Context, Lifted
from mathflow.check.state.values import Truth, Value, known_int
from mathflow.compile.tracing import observed
from mathflow.compile.tracing.flow import SizeFlow
from mathflow.ops.values import Scalar
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

Kind: TypeAlias = Literal["bool", "int", "float"]
_KINDS: tuple[Kind, ...] = ("bool", "int", "float")
_LARGE = 2**30
_SUMS = (ast.Add, ast.Sub, ast.FloorDiv, ast.Mod)
_OPERATORS = (*_SUMS, ast.Mult, ast.Div, ast.Pow)
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)
# The functions that `_evaluate` in a generated module knows. Those that choose
# give no number larger than they are given.
_EXTREMES = {"builtins.min", "builtins.max", "numpy.minimum", "numpy.maximum"}
_CHOOSING = {*_EXTREMES, "builtins.abs", "builtins.int", "builtins.round"}
_OF_SEVERAL = {*_EXTREMES, "builtins.pow", "math.pow", "numpy.power", "math.log"}
_ELEMENTARY = ("sqrt", "exp", "log", "log2", "log10", "log1p", "sin", "cos", "tanh")
_FUNCTIONS = {
    *_CHOOSING,
    *(f"{m}.{name}" for m in ("math", "numpy") for name in (*_ELEMENTARY, "ceil", "floor", "prod")),
    *("builtins.float", "builtins.sum", "math.trunc", "math.isqrt"),
}


def _kind(value: Value) -> Kind | None:
    match value:
        case bool() | Truth() | Scalar("bool"):
            return "bool"
        case int() | Size():
            return "int"
        case float() | Scalar("float"):
            return "float"
        case Tensor(form="numpy", shape=()):
            return next((kind for kind in _KINDS if kind == value.dtype.kind), None)
    return None


class Arithmetic:
    """Answers for the syntax of one context."""

    def __init__(self, flow: SizeFlow, context: Context) -> None:
        self.flow, self.context = flow, context
        self._real: dict[ast.AST, bool] = {}

    def kind(self, node: ast.AST) -> Kind | None:
        """Return the widest kind of Python number that this is, or None if it may be none."""
        kinds = {_kind(value) for value in observed.possible(self.context, node)}
        return None if None in kinds else next((k for k in reversed(_KINDS) if k in kinds), None)

    def is_dynamic(self, node: ast.AST) -> bool:
        return self.flow.carries(self.context, node) and self.kind(node) is not None

    def operands(self, node: ast.AST | None) -> list[ast.expr]:
        """Return the operands of arithmetic on dynamic numbers, and none for other syntax."""
        if node is None or not self.is_dynamic(node):
            return []
        match node:
            case ast.BinOp(left, op, right) | ast.AugAssign(ast.Name() as left, op, right):
                found = [left, right] if isinstance(op, _OPERATORS) else []
            case ast.UnaryOp(ast.USub(), operand):
                found = [operand]
            case ast.IfExp(test, then, otherwise) if self.is_dynamic(test):
                found = [then, otherwise]
            case ast.Compare(left, ops, others) if all(isinstance(op, _ORDERINGS) for op in ops):
                found = [left, *others]
            case ast.Call(args=args, keywords=[]):
                name = observed.library_name(self.context, node)
                fits = name in _OF_SEVERAL or (name in _FUNCTIONS and len(args) == 1)
                return args if fits and not any(isinstance(a, ast.Starred) for a in args) else []
            case _:
                return []
        return found if all(map(self.kind, found)) else []

    def is_product(self, node: ast.AST) -> bool:
        """Tell whether this is one product of int32 sizes, which is wanted as a size."""
        operands = self.operands(node) if isinstance(getattr(node, "op", None), ast.Mult) else []
        small = operands and not any(map(self._needs_reals, operands))
        return bool(small) and not self.is_taken_as_real(node)

    def works_in_reals(self, node: ast.AST | None) -> bool:
        """Tell whether this is arithmetic whose operands are converted to float64."""
        if node is None or not (operands := self.operands(node)):
            return False
        if node not in self._real:
            if isinstance(node, ast.Call):
                grows = observed.library_name(self.context, node) not in _CHOOSING
            else:
                grows = isinstance(getattr(node, "op", None), ast.Mult | ast.Div | ast.Pow)
            self._real[node] = grows or any(map(self._needs_reals, operands))
        return self._real[node]

    def _needs_reals(self, operand: ast.expr) -> bool:
        known = (known_int(value) or 0 for value in observed.possible(self.context, operand))
        if self.kind(operand) in ("bool", "float") or any(abs(n) >= _LARGE for n in known):
            return True
        return self.works_in_reals(operand) or self._holds_real(operand)

    def _holds_real(self, node: ast.expr) -> bool:
        """Tell whether this reads a variable whose one assignment may leave a real integer."""
        if not isinstance(node, ast.Name) or not isinstance(node.ctx, ast.Load):
            return False
        if node not in self._real:
            # A loop may compute the variable from itself.
            self._real[node] = False
            assignment = self._only_assignment(node.id)
            self._real[node] = assignment is not None and self._needs_reals(assignment.value)
        return self._real[node]

    def _only_assignment(self, name: str) -> ast.Assign | None:
        stores = [n for n in self.flow.mentions(self.context, name) if type(n.ctx) is not ast.Load]
        found = self.flow.user(stores[0]) if len(stores) == 1 else None
        return found if isinstance(found, ast.Assign) and len(found.targets) == 1 else None

    def is_taken_as_real(self, node: ast.AST) -> bool:
        """Tell whether what uses this number takes float64, so that it need not fit int32."""
        user = self.flow.user(node)
        if isinstance(user, ast.Assign) and isinstance(target := user.targets[0], ast.Name):
            # Were it live across a branch or a loop on a tensor, its dtype could not change.
            reads = [n for n in self.flow.mentions(self.context, target.id) if n is not target]
            once = self._only_assignment(target.id) is user and not self._is_parameter(target)
            return once and all(map(self._is_computed_with, reads))
        return self._is_computed_with(node)

    def _is_parameter(self, variable: ast.Name) -> bool:
        arguments = getattr(self.flow.function_of(variable), "args", None)
        return any(getattr(p, "arg", None) == variable.id for p in ast.walk(arguments or variable))

    def _is_computed_with(self, node: ast.AST) -> bool:
        user = self.flow.user(node)
        if node in self.operands(user):
            return True
        lifts = self.context.all(node, Lifted)
        if lifts:
            return all(lift.cast and lift.type.dtype != dtypes.INT32 for lift in lifts)
        applied = user and self.context.always(user, Applied)
        if not user or not applied or not self.is_data_of(applied, user, node):
            return False
        results = observed.possible(self.context, user)
        return all(isinstance(r, Tensor) and r.dtype != dtypes.INT32 for r in results)

    @staticmethod
    def is_data_of(applied: Applied, user: ast.AST, node: ast.AST) -> bool:
        """Tell whether an op takes a number as data, and not as a size or an index."""
        if isinstance(user, ast.Call):
            return applied.name == "tf.cast" and node in user.args[:1]
        return isinstance(user, ast.BinOp | ast.AugAssign | ast.Compare)
