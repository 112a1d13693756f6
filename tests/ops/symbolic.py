"""Applies rules to types with named sizes, for what running TensorFlow cannot show."""

from mathflow import ops
from mathflow.shapes import dtypes
from mathflow.shapes.solver import Solver
from mathflow.shapes.tensor import Tensor
from tests.shapes.names import named

B, T, D, H = map(named, "BTDH")


def tensor(*axes, dtype="float32"):
    """A string names a size. As for a parameter, each axis is an object of its own."""
    sizes = [named(axis).with_origin(None) if isinstance(axis, str) else axis for axis in axes]
    return Tensor.of(dtypes.BY_NAME[dtype], sizes)


def checked(name, *args, **kwargs):
    """Return the result, and the call with its warnings and its solver."""
    body = Body()
    return body.apply(name, *args, **kwargs), body.last_call


def apply(name, *args, **kwargs):
    return checked(name, *args, **kwargs)[0]


def floats(*shape):
    return Tensor.of(dtypes.FLOAT32, shape)


class Body:
    """The calls of one model, which share a solver: `body.reshape(x, [-1])`."""

    def __init__(self):
        self.solver = Solver()
        self.warnings = []

    def __getattr__(self, name):
        return lambda *args, **kwargs: self.apply(f"tf.{name}", *args, **kwargs)

    def apply(self, name, *args, **kwargs):
        rule = ops.find(name)
        self.last_call = rule.bind(args, kwargs, self.solver)
        result = rule.infer(self.last_call)
        self.warnings += self.last_call.warnings
        return result

    def index(self, x, *parts):
        return self.apply("operator.getitem", x, parts)

    @property
    def requirements(self):
        return [str(requirement) for requirement in self.solver.requirements]
