"""Holding a call to the `input_signature` of a `tf.function`."""

from __future__ import annotations

from dataclasses import replace

from mathflow import diagnostics
from mathflow.check.contracts.leaves import Mismatch
from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import tensors
from mathflow.check.state.frames import Arguments
from mathflow.check.state.values import Function, Value
from mathflow.ops.checks import Checks
from mathflow.ops.literals import describe
from mathflow.ops.values import Problem, UnknownResult
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor


def hold(ev: Evaluator, function: Function, given: Arguments, is_bound: bool) -> None:
    """Convert the arguments in place, as TensorFlow does. Raise `Mismatch` if one does not fit."""
    if function.input_signature and (is_bound or function.scope.cls is None):
        names = list(given)[is_bound:]
        for name, spec in zip(names, function.input_signature, strict=False):
            if isinstance(spec, Tensor):
                given[name] = _converted(ev, function, name, spec, given)


def _converted(
    ev: Evaluator, function: Function, name: str, spec: Tensor, given: Arguments
) -> Value:
    value, syntax = given[name], given.syntax.get(name)
    try:
        data = describe(tensors.as_data(ev, value, syntax or function.node), ev.solver)
    except (UnknownResult, Problem):
        return spec.map_sizes(lambda size: size if size.is_named else Size.fresh())
    tensor = value if isinstance(value, Tensor) else replace(data.tensor(), form="literal")
    checks = Checks(function.name, ev.solver)
    checks.subject = (
        f"the `input_signature` of `{function.name}` declares `{name}` as {spec},"
        f" but it is {tensor}"
    )
    try:
        is_firm = tensor.form not in ("numpy", "literal")
        if is_firm and not (spec.dtype.admits(tensor.dtype) or tensor.dtype.generic):
            fix = f"convert it with `tf.cast({name}, tf.{spec.dtype})`"
            checks.fail("the dtypes differ", fix=fix, code=diagnostics.DTYPE)
        if spec.rank is None:
            return Tensor(spec.dtype, tensor.shape)
        advice = "add a batch axis with `[None]`" if tensor.rank == spec.rank - 1 else None
        sizes = checks.exactly(tensor, spec.rank, "it", advice)
        for axis, (size, declared) in enumerate(zip(sizes, checks.ranked(spec), strict=True)):
            if declared.value is not None:
                fix = f"write `None` for axis {axis} of the spec, if its size varies"
                checks.equal(declared.loosened(), size, f"on axis {axis}, the sizes", fix)
    except Problem as problem:
        raise Mismatch(problem, syntax) from None
    return Tensor(spec.dtype, sizes)
