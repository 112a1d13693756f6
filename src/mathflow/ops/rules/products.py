"""Matrix products."""

from mathflow.ops.call import Call
from mathflow.ops.registry import rule
from mathflow.shapes.tensor import Tensor, spell_shape


@rule("operator.matmul", parameters="a b")
def matmul_operator(c: Call) -> Tensor:
    return _multiply(c, flip_a=False, flip_b=False)


@rule("tf.matmul")
def matmul(c: Call) -> Tensor:
    flips = [c.flag(f"transpose_{side}") or c.flag(f"adjoint_{side}") for side in "ab"]
    result = _multiply(c, *flips)
    return result.with_dtype(c.dtype("output_type", default=result.dtype))


def _multiply(c: Call, flip_a: bool, flip_b: bool) -> Tensor:
    """Batch axes broadcast, inner sizes are equal, and the result is `[*batch, m, n]`."""
    a, b = c.tensors("a", "b", allow="BatchMatMulV3.Ta")
    left, right = (spell_shape(t.shape) + " transposed" * f for t, f in [(a, flip_a), (b, flip_b)])
    c.subject = f"cannot multiply {left} by {right}"
    vector_fix = "use `tf.linalg.matvec` for a vector, or give it an axis with `[:, None]`"
    batch_a, (m, k) = c.last(a, 2, "the left operand", "give it an axis with `[None]`")
    batch_b, (j, n) = c.last(b, 2, "the right operand", vector_fix)
    m, k = (k, m) if flip_a else (m, k)
    j, n = (n, j) if flip_b else (j, n)
    side = "right" if k == n else "left" if m == j else None
    c.equal(k, j, "inner sizes", fix=side and f"transpose the {side} operand")
    return a.with_shape([*c.broadcast(batch_a, batch_b), m, n])
