"""A model as a Python object: making, inspecting, copying and pickling it."""

import copy
import inspect
import pickle
import subprocess
import sys

import cloudpickle

from tests.runtime import saved
from tests.runtime.saved import values

folder = saved.folder

PICKLED = """
    @mf.model
    def f(x: Float32[B]):
        return x + 1

    def plain(x: Float32[B]):
        return x + 2
    g = mf.model(plain, optimize=False)

    class Net:
        def __init__(self):
            self.scale = 3.0
        @mf.model
        def run(self, x: Float32[B]):
            return x * self.scale
        @mf.model
        def __hidden(self, x: Float32[B]):
            return x * self.scale

    def make(scale):
        @mf.model
        def inner(x: Float32[B]):
            return x * scale
        return inner
"""


def test_pickling_and_copying(folder):
    net = folder.load(PICKLED)
    instance = net.Net()
    instance.run([1.0]), net.f([1.0])
    assert pickle.loads(pickle.dumps(net.f)) is copy.deepcopy(net.f) is net.f
    assert values(pickle.loads(pickle.dumps(net.g))([1.0])) == [3.0]
    for bound in (instance.run, instance._Net__hidden):
        assert values(pickle.loads(pickle.dumps(bound))([1.0])) == [3.0]
    twin = copy.deepcopy(instance)
    twin.scale = 4.0
    assert (values(twin.run([1.0])), values(instance.run([1.0]))) == ([4.0], [3.0])
    assert values(pickle.loads(cloudpickle.dumps(net.make(5.0)))([1.0])) == [5.0]


def test_a_model_looks_like_its_function(folder):
    net = folder.load('class Net:\n @mf.model\n def run(self, x, k=1):\n  "Runs."\n  return x')
    assert list(inspect.signature(net.Net.run).parameters) == ["self", "x", "k"]
    assert list(inspect.signature(net.Net().run).parameters) == ["x", "k"]
    assert net.Net.run.__doc__ == net.Net().run.__doc__ == "Runs."
    assert net.Net().run.__module__ == "net"


def test_a_model_shows_its_shapes_at_a_prompt(folder):
    f = folder.load("@mf.model\ndef f(x: Float32[B, 2 * N]):\n    return tf.tanh(x)").f
    assert str(inspect.signature(f)) == "(x: mathflow.Float32[B, 2 * N])"
    assert "Float32[B, 2*N]" in repr(f.graph) and "Span(" not in repr(f.graph)


def test_decorating_imports_neither_tensorflow_nor_libcst(folder):
    text = """
        import sys
        import mathflow as mf
        class Net:
            @mf.model(jit=True)
            def run(self, x: mf.Float32[mf.Dim("B") + 1]): ...
            @mf.extern
            def op(self): ...
        repr(Net().run)
        print({"tensorflow", "libcst", "numpy", "mathflow.check"} & sys.modules.keys())
    """
    folder.save(text, header="")
    ran = subprocess.run([sys.executable, folder.path()], capture_output=True, text=True)
    assert ran.stdout == "set()\n", ran.stderr
