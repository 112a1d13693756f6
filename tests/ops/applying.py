"""Applies rules to types that are written as in a signature, with no TensorFlow."""

from mathflow import ops
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.solver import Solver
from mathflow.shapes.tensor import Tensor

B, T, D, H = map(Size.named, "BTDH")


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
