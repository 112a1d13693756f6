"""Reading tensors as batches of matrices."""

from collections.abc import Sequence

from mathflow.ops import costs
from mathflow.ops.call import Call
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Shape, Tensor, count_of


def factorization_cost(thirds: int) -> costs.Cost:
    """Return the cost of an op that takes this many thirds of n**3 for each n by n matrix."""

    def cost(work: costs.Work) -> Size:
        matrices = costs.shape_of(work.inputs[0])
        return thirds * count_of(matrices) * costs.last_axes(matrices, 1)[1][0] // 3

    return cost


def matrix(c: Call, tensor: Tensor, what: str = "the matrix") -> tuple[Shape, Size, Size]:
    """Return the batch axes and the numbers of rows and columns."""
    batch, (rows, columns) = c.last(tensor, 2, what)
    return batch, rows, columns


def square(c: Call, tensor: Tensor) -> tuple[Shape, Size]:
    batch, rows, columns = matrix(c, tensor)
    return batch, c.equal(rows, columns, "the matrix must be square, but its sizes")


def right_side(c: Call, rhs: Tensor, rows: Size) -> tuple[Shape, Size]:
    """Read the right-hand side of `rows` equations: its batch axes and its number of columns."""
    batch, (height, columns) = c.last(rhs, 2, "`rhs`", "make a vector a column with `[:, None]`")
    fix = "transpose `rhs`" if columns == rows else None
    c.equal(rows, height, "the matrix and `rhs` must have equally many rows, but", fix)
    return batch, columns


def contract_in_batch(c: Call, a: Tensor, b: Tensor, axes: Sequence[int]) -> Tensor:
    """For each item of the batch, contract one axis of each operand, as Keras's `Dot` does."""
    if len(axes) not in (1, 2):
        c.fail(f"`axes` must be an int or a pair, not {list(axes)}")
    batches, summed, kept = [], [], []
    for x, axis in [(a, axes[0]), (b, axes[-1])]:
        before, size, after = c.around(c.ranked(x), axis)
        if not before:
            c.fail("it cannot contract the batch axis")
        batches.append(c.ranked(before)[0])
        summed.append(size)
        kept += [*before[1:], *after]
    batch = c.equal(batches[0], batches[1], "batch sizes")
    c.equal(summed[0], summed[1], "the contracted sizes")
    return a.with_shape([batch, *(kept or [Size.of(1)])])
