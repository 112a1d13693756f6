"""Applies rules to types with named sizes, for what running TensorFlow cannot show."""

from mathflow import ops
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.solver import Solver
from mathflow.shapes.tensor import Tensor


def tensor(*axes, dtype="float32"):
    """A string names a size. As for a parameter, each axis is an object of its own."""
    sizes = [Size.named(axis).with_origin(None) if isinstance(axis, str) else axis for axis in axes]
    return Tensor.of(dtypes.BY_NAME[dtype], sizes)


def checked(name, *args, **kwargs):
    """Return the result, and the call with its warnings and its solver."""
    rule = ops.find(name)
    call = rule.bind(args, kwargs, Solver())
    return rule.infer(call), call


def apply(name, *args, **kwargs):
    return checked(name, *args, **kwargs)[0]
