"""The linear operators that wrap one matrix, each typed as that matrix."""

from __future__ import annotations

from dataclasses import dataclass

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import tensors
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Invocation, Value
from mathflow.check.stubs.registry import Stub, implements, returning
from mathflow.shapes.tensor import Tensor

# Each method, and a function of the matrix whose result has the same type.
_METHODS = {
    **dict.fromkeys(("matmul", "solve"), "tf.matmul"),
    **dict.fromkeys(("matvec", "solvevec"), "tf.linalg.matvec"),
    **dict.fromkeys(("determinant", "log_abs_determinant", "trace"), "tf.linalg.trace"),
    "diag_part": "tf.linalg.diag_part",
    "to_dense": "tf.identity",
}


@dataclass(frozen=True)
class LinearOperator(LibraryObject):
    matrix: Tensor

    def attribute(self, ev: Evaluator, name: str) -> Value:
        if name in ("inverse", "cholesky"):
            return returning(self)
        return Stub(_apply, (_METHODS[name], self.matrix)) if name in _METHODS else UNBOUND


def _apply(
    ev: Evaluator,
    call: Invocation,
    name: str,
    matrix: Tensor,
    *operands: Value,
    adjoint: Value = False,
) -> Value:
    options = {"adjoint_a": adjoint} if operands else {}
    if any(isinstance(operand, LibraryObject) for operand in operands):
        return NotImplemented
    return tensors.apply_named(ev, name, call.passing(matrix, *operands, **options))


@implements("tf.linalg.LinearOperatorFullMatrix", "tf.linalg.LinearOperatorLowerTriangular")
def _of_matrix(ev: Evaluator, call: Invocation, matrix: Value, /, **hints: Value) -> Value:
    # The determinants of complex matrices differ in dtype.
    if isinstance(matrix, Tensor) and matrix.dtype.kind == "float":
        return LinearOperator(matrix)
    return NotImplemented


@implements("tf.linalg.LinearOperatorDiag")
def _of_diagonal(ev: Evaluator, call: Invocation, diag: Value, /, **hints: Value) -> Value:
    return _of_matrix(ev, call, tensors.apply_named(ev, "tf.linalg.diag", call.passing(diag)))
