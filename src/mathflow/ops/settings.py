"""Arguments that tune an op without shaping its result: rates, factors, seeds and ids."""

import math

from mathflow import diagnostics
from mathflow.ops.call import Call
from mathflow.ops.values import Unknown
from mathflow.shapes.conditions import at_least
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Batch, Shape, Tensor


def number(
    c: Call, name: str, low: float = -math.inf, high: float = math.inf, dtype: DType | None = None
) -> float | None:
    """Read a scalar from `low` to `high`, and return it if it is known. A tensor has `dtype`."""
    value = c[name]
    if isinstance(value, Tensor):
        c.exactly(c.tensor(name, dtype=dtype), 0, f"`{name}`")
    elif isinstance(value, list | tuple | str | None):
        c.fail(f"`{name}` must be a number, not {value!r}", code=diagnostics.DTYPE)
    if not isinstance(value, int | float):
        return None
    if not low <= value <= high:
        bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        c.fail(f"`{name}` must be {bounds}, not {value}")
    return value


def factor(c: Call, name: str, dtype: DType) -> Shape:
    """Return the shape of an optional operand of `dtype`, which is mostly a plain number."""
    if c[name] is None:
        return ()
    return (Batch(),) if isinstance(c[name], Unknown) else c.tensor(name, dtype=dtype).shape


def stateless_seed(c: Call) -> Tensor:
    seed = c.tensor("seed", ["int32", "int64"], lenient=True)
    fix = "a stateless seed is a pair, such as `[1, 2]`"
    (length,) = c.exactly(seed, 1, "`seed`", fix)
    sized(c, length, 2, "the length of `seed`", fix)
    return seed


def sized(c: Call, size: Size, wanted: int, what: str, fix: str | None = None) -> None:
    """Demand that a size is a certain number."""
    if not c.solver.equate(size, Size.of(wanted)):
        c.fail(f"{what} must be {wanted}, not {size}", size, fix=fix)


def ids_below(c: Call, ids: Tensor, count: Size, what: str) -> None:
    """Demand that those of the ids that are known lie in `range(count)`."""
    entries = {entry for entry in ids.contents or () if isinstance(entry, Size)}
    # The largest first, since its requirement implies those of the others.
    for entry in sorted(entries, key=lambda entry: (-entry.constant, str(entry))):
        problem = f"id {entry} is out of range for {count} {what}"
        c.require(at_least(entry, 0), problem)
        c.require(at_least(count, entry + 1), problem, count)
