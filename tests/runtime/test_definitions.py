"""Models wherever they are defined: in factories, classes and packages, and among decorators."""

import importlib

import pytest
import tensorflow as tf

import mathflow as mf
from tests.runtime import saved
from tests.runtime.saved import HEADER, POSTPONED, values

folder = saved.folder


@pytest.mark.parametrize("header", [HEADER, POSTPONED], ids=["eager", "postponed"])
def test_annotations_name_the_locals_of_factories(folder, header):
    text = """
        def make(width, scale):
            R = mf.Dim("R")
            def deeper():
                height = 2
                @mf.model
                def f(
                    x: Float32[
                        R, height
                    ],
                ):
                    return x * scale
                return f
            @mf.model
            def g(x: Float32[R, width]) -> Float32[R, 2 * width]:
                y: Float32[R, width] = x * scale
                return tf.concat([x, y], 1)
            class Net:
                @mf.model
                def run(self, x: Float32[R, width]):
                    return x
            return deeper(), g, Net()
    """
    net = folder.load(text, header=header)
    (f, narrow, instance), (_, wide, _) = net.make(1, 2.0), net.make(2, 3.0)
    assert f.signature == "(x: Float32[R, 2]) -> Float32[R, 2]"
    assert instance.run.signature == "(x: Float32[R, 1]) -> Float32[R, 1]"
    assert values(narrow([[1.0]])) == [[1.0, 2.0]]
    assert values(wide([[1.0, 2.0]])) == [[1.0, 2.0, 3.0, 6.0]]
    with pytest.raises(mf.ShapeError):
        wide([[1.0]])


def test_a_local_class_whose_fields_name_locals(folder):
    text = """
        def make(width):
            class Net:
                w: Float32[width, O]
                def __init__(self, w: Float32[width, O]):
                    self.w = w
                @mf.model
                def run(self, x: Float32[B, width]) -> Float32[B, O]:
                    return x @ self.w
            return Net
    """
    net = folder.load(text, header=POSTPONED).make(2)(tf.ones([2, 1]))
    assert values(net.run([[1.0, 2.0]])) == [[3.0]]


DECORATORS = """
    def doubled(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return 2 * function(*args, **kwargs)
        return wrapper

    def unmarked(function):
        return lambda x: 2 * function(x)

    class Doubled:
        def __init__(self, function):
            functools.update_wrapper(self, function)
            self.function = function
        def __call__(self, x):
            return 2 * self.function(x)

    class Unmarked(Doubled):
        def __init__(self, function):
            self.function = function

    def registered(function):
        return function
"""


@pytest.mark.parametrize(
    ("stack", "factor"),
    [
        ("doubled mf.model", 2),
        ("mf.model doubled", 2),
        ("doubled mf.model doubled doubled", 8),
        ("mf.model unmarked", 2),
        ("mf.model unmarked doubled Unmarked unmarked", 16),
        ("mf.model Doubled", 2),
        ("mf.model registered", 1),
        ("tf.function mf.model", 1),
        ("mf.model tf.function", 1),
        ("mf.model mf.model", 1),
    ],
)
def test_stacked_decorators_all_run(folder, stack, factor):
    above = "".join(f"    @{name}\n" for name in stack.split())
    net = folder.load(f"""{DECORATORS}
{above}    def f(x: Float32[B, 2]):
        return x @ ([[1], [1]] @ [[1]])

    @mf.model
    def caller(x: Float32[B, 2]):
        return f(x) + 1
    """)
    assert values(net.f(tf.ones([1, 2]))) == [[2.0 * factor]]
    assert values(net.caller(tf.ones([1, 2]))) == [[2.0 * factor + 1]]
    with pytest.raises(mf.ShapeError):
        net.f(tf.ones([1, 3]))


def test_a_closure_that_is_made_a_model_by_a_call_is_itself_the_model(folder):
    net = folder.load(f"""{DECORATORS}
    def f(x):
        return x + 1
    g = mf.model(unmarked(f))
    """)
    assert "return 2 * f(x)" in net.g.source
    assert values(net.g(tf.ones([1]))) == [4.0]


def test_a_wrapped_method(folder):
    net = folder.load(f"""{DECORATORS}
    class Net:
        def __init__(self, scale):
            self.scale = scale
        @mf.model
        @doubled
        def run(self, x: Float32[B]):
            return x * self.scale
    """)
    assert [values(net.Net(s).run(tf.ones([1]))) for s in (2.0, 3.0)] == [[4.0], [6.0]]


@pytest.mark.parametrize("order", [("@{}", "@mf.model"), ("@mf.model", "@{}")])
def test_static_and_class_methods(folder, order):
    stack = "\n            ".join(order)
    net = folder.load(f"""
        class Base:
            SCALE = 2.0
            {stack.format("staticmethod")}
            def static(x: Float32[B]) -> Float32[B]:
                return x + 1
            {stack.format("classmethod")}
            def scaled(cls, x: Float32[B]) -> Float32[B]:
                return cls.static(x) * cls.SCALE
            @mf.model
            def both(self, x: Float32[B]):
                return self.static(x) + self.scaled(x)

        class Child(Base):
            SCALE = 5.0
    """)
    assert values(net.Base.static([1.0])) == values(net.Base().static([1.0])) == [2.0]
    assert values(net.Base.scaled([1.0])) == [4.0]
    assert values(net.Child.scaled([1.0])) == values(net.Child().scaled([1.0])) == [10.0]
    assert values(net.Child().both([1.0])) == [12.0]
    assert net.Child().both.signature == "(x: Float32[B]) -> Float32[B]"
    assert folder.complaints() == ""


def test_inheritance_super_and_private_names(folder):
    net = folder.load("""
        __offset = _Child__offset = 100.0

        class Base:
            def __init__(self):
                self.__w = tf.constant([[1.0], [2.0]])
            def __project(self, x):
                return x @ self.__w
            def finish(self, x):
                return x
            @mf.model
            def run(self, x: Float32[B, 2]):
                return self.finish(self.__project(x))

        class Child(Base):
            def __init__(self):
                super().__init__()
                self.__w = tf.constant([[1.0, 10.0]])
            def finish(self, x):
                return super().finish(x) @ self.__w
            @mf.model
            def run(self, x: Float32[B, 2]):
                return super().run(x) + Base.run(self, x) + __offset
            @mf.model
            def __hidden(self, x: Float32[B, 1]):
                return x @ self.__w

        class Heir(Child):
            pass
    """)
    assert values(net.Base().run([[1.0, 1.0]])) == [[3.0]]
    assert values(net.Heir().run([[1.0, 1.0]])) == [[106.0, 160.0]]
    assert values(net.Base.run(net.Child(), [[1.0, 1.0]])) == [[3.0, 30.0]]
    assert values(net.Heir()._Child__hidden([[1.0]])) == [[1.0, 10.0]]
    assert net.Heir().run.signature == "(x: Float32[B, 2]) -> Float32[B, 2]"
    assert folder.complaints() == ""


def test_packages_with_relative_imports_reexports_and_cycles(folder):
    folder.save("from .layers import widen", "pack.__init__", header="")
    folder.save("WIDTH = 3", "pack.sizes")
    folder.save("", "pack.nets.__init__")
    layers = """
        import pack.nets.top
        from . import sizes
        SCALE = 2.0
        @mf.model
        def widen(x: Float32[B, 1]):
            return tf.tile(x, [1, sizes.WIDTH]) * SCALE + pack.nets.top.shift()
    """
    folder.save(layers, "pack.layers")
    top = """
        import pack
        SCALE = 10.0
        def shift():
            return SCALE
        @mf.model
        def f(x: Float32[B, 1]):
            from ..sizes import WIDTH
            return pack.widen(x)[:, : WIDTH - 1] * SCALE
    """
    folder.save(top, "pack.nets.top")
    f = importlib.import_module("pack.nets.top").f
    assert values(f([[1.0]])) == [[120.0, 120.0]]
    assert f.signature == folder.check("pack.nets.top").models["f"].signature
    assert f.signature == "(x: Float32[B, 1]) -> Float32[B, 2]"


@pytest.mark.parametrize(
    ("imports", "decorator", "call"),
    [
        ("import tensorflow", "mathflow.model", "tensorflow.nn.relu(x)"),
        ("import tensorflow as np", "mathflow.model()", "np.nn.relu(x)"),
        ("import tensorflow.nn as tf", "mathflow.model", "tf.relu(x)"),
        ("import tensorflow.compat.v2 as tf", "mathflow.model", "tf.nn.relu(x)"),
        ("from tensorflow import nn; from mathflow import model", "model", "nn.relu(x)"),
        ("from tensorflow.nn import relu as r; from mathflow import model as m", "m", "r(x)"),
        ("from tensorflow.math import *; from mathflow import *", "model", "maximum(x, 0.0)"),
        ("import tensorflow as t; r = t.nn.relu; m = mathflow.model(jit=False)", "m", "r(x)"),
        ("from tensorflow import matmul as m, eye", "mathflow.model", "m(abs(x) + x, eye(2)) / 2"),
        ("from tensorflow import transpose as t, nn", "mathflow.model", "t(t(nn.relu(x)))"),
        ("import keras; r = keras.layers.ReLU()", "mathflow.model", "r(x)"),
        ("from tensorflow import keras; r = keras.layers.ReLU()", "mathflow.model", "r(x)"),
        ("from tensorflow.keras.layers import ReLU; r = ReLU()", "mathflow.model", "r(x)"),
        ("import keras", "mathflow.model", "keras.activations.relu(x)"),
        ("import tensorflow as tf", "mathflow.model", "tf.keras.activations.relu(x)"),
        ("from keras import activations", "mathflow.model", "activations.relu(x)"),
        ("from tensorflow.keras import activations", "mathflow.model", "activations.relu(x)"),
        ("from keras.activations import relu", "mathflow.model", "relu(x)"),
    ],
)
def test_every_way_of_importing(folder, imports, decorator, call):
    text = f"@{decorator}\ndef f(x: mathflow.Float32[1, 2]):\n    return {call}"
    net = folder.load(text, header=f"import mathflow\n{imports}\n")
    assert values(net.f([[-1.0, 2.0]])) == [[0.0, 2.0]]
    assert net.f.signature == folder.check().models["f"].signature
    assert net.f.signature.endswith("-> Float32[1, 2]")


def test_lambdas_on_one_line(folder):
    net = folder.load("f, g = mf.model(lambda x: x + 1), mf.model(lambda x: x * 5 if 1 else x)")
    assert (values(net.f(tf.ones([1]))), values(net.g(tf.ones([1])))) == ([2.0], [5.0])
