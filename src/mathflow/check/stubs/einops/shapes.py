"""`einops.parse_shape`."""

from __future__ import annotations

from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import containers
from mathflow.check.state.values import Invocation, Value, plain_int
from mathflow.check.stubs.registry import implements
from mathflow.ops.checks import Checks
from mathflow.ops.einops import axes, patterns
from mathflow.ops.values import Problem, UnknownResult
from mathflow.shapes.tensor import Tensor


@implements("einops.parse_shape")
def _parse_shape(ev: Evaluator, call: Invocation, x: Value, pattern: Value) -> Value:
    if not isinstance(x, Tensor):
        return NotImplemented
    c, sizes = Checks("einops.parse_shape", ev.solver), dict[str, Value]()
    try:
        with axes.reading(c, "read the sizes of", pattern, x) as text:
            side = patterns.parse_side(text, allows_blank=True)
        for group, size in axes.matched(c, side, x)[0]:
            if len(group) > 1:
                c.fail(f"it cannot split an axis into `{patterns.format_group(group)}`")
            if not (named := patterns.names([group])):
                c.sized(size, int(group[0]) if group else 1, "the size of an axis")
            sizes |= {name: plain_int(size) for name in named if name != "_"}
    except UnknownResult:
        return NotImplemented
    except Problem as problem:
        return ev.refuse(call.node, problem)
    return containers.new_dict(ev, {**sizes})
