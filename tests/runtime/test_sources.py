"""Models in source as people save it, wherever they keep it."""

import codecs
import copy
import importlib
import inspect
import pickle
import re
import subprocess
import sys

import cloudpickle
import pytest
import tensorflow as tf

import mathflow as mf
from mathflow import Float32
from tests.runtime import saved
from tests.runtime.saved import HEADER, values

folder = saved.folder
POSTPONED = "from __future__ import annotations\n" + HEADER
N = mf.Dim("N")

CLEAN = f"""{HEADER}

@mf.model
def good(x: Float32[B, 2]) -> Float32[B, 1]:
    # Doubled, then added up.
    y = x * 2
    return y @ [[1], [1]]


@mf.model
def bad(x: Float32[B, 2]):
    return "é", x @ [[1], [1], [1]]
"""
SAVED = {
    "clean": CLEAN.encode(),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "BOM": codecs.BOM_UTF8 + CLEAN.encode(),
    "tabs": CLEAN.replace("    ", "\t").encode(),
    "cookie": ("# coding: latin-1\n" + CLEAN).encode("latin-1"),
    "no final newline": CLEAN.rstrip().encode(),
    "form feed": CLEAN.replace("\n\n\n", "\n\f\n\n").encode(),
    "line separator": CLEAN.replace("Doubled,", "Doubled,\u2028").encode(),
    "lone backslash": CLEAN.replace("x * 2", "x * \\\n\\\n2").encode(),
    "names": re.sub(r"\bx\b", "xᵀ", re.sub(r"\by\b", "ϕ", CLEAN)).encode(),
    "postponed": CLEAN.replace(HEADER, POSTPONED).encode(),
    "quoted": CLEAN.replace("Float32[", '"Float32[')
    .replace("2])", '2]")')
    .replace("1]:", '1]":')
    .encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_how_a_file_is_saved_changes_nothing(folder, how):
    net = folder.load(SAVED[how])
    assert values(net.good([[1.0, 2.0]])) == [[6.0]]
    assert net.good.signature.endswith(": Float32[B, 2]) -> Float32[B, 1]")
    with pytest.raises(mf.ShapeError, match="inner sizes 2 and 3") as raised:
        net.bad([[1.0, 2.0]])
    assert str(raised.value) == folder.complaints()


def test_under_indented_comments_and_strings(folder):
    net = folder.load('''
class Net:
    @mf.model
    def run(self, x: Float32[B]):
# at the margin
        text = """a
  b
        c"""
        return x + 1, tf.constant(text)
''')
    result, text = net.Net().run([1.0])
    assert (values(result), text.numpy()) == ([2.0], b"a\n  b\n        c")


def test_names_imported_only_for_type_checkers(folder):
    folder.save("Rows = Float32[B, 3]\nWIDTH = 2", "kinds")
    text = """
        if TYPE_CHECKING:
            from kinds import WIDTH, Rows
            from mathflow import Float32 as F

        @mf.model
        def f(x: Rows) -> F[B, WIDTH]:
            y: F[B, WIDTH] = x[:, 1:]
            return y
    """
    net = folder.load(text, header=POSTPONED)
    assert net.f.signature == "(x: Float32[B, 3]) -> Float32[B, 2]"
    assert values(net.f([[1.0, 2.0, 3.0]])) == [[2.0, 3.0]]
    assert "kinds" not in sys.modules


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
    # Without `functools.wraps` the wrapper is the model, and `f` a helper verified as it runs.
    with pytest.raises(tf.errors.InvalidArgumentError if "unmarked" in stack else mf.ShapeError):
        net.f(tf.ones([1, 3]))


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


def test_a_sum_of_two_thousand_terms(folder):
    terms = " + ".join(f"{n % 3} * x" for n in range(2000))
    net = folder.load(f"@mf.model\ndef f(x: Float32[B]):\n    return {terms}")
    assert values(net.f([1.0])) == [1999.0]


def test_a_literal_of_a_hundred_thousand_numbers(folder):
    rows = [[float(row % 2)] * 100 for row in range(1000)]
    net = folder.load(f"@mf.model\ndef f(x: Float32[B, 1000]):\n    return x @ {rows}")
    assert values(net.f(tf.ones([1, 1000]))) == [[500.0] * 100]


def test_a_chain_of_three_hundred_models(folder):
    step = "@mf.model\ndef f{}(x: Float32[B]) -> Float32[B]:\n    return {} + 1\n"
    text = step.format(0, "x") + "".join(step.format(n, f"f{n - 1}(x)") for n in range(1, 300))
    assert values(folder.load(text).f299([0.0])) == [300.0]


def test_lambdas_on_one_line(folder):
    net = folder.load("f, g = mf.model(lambda x: x + 1), mf.model(lambda x: x * 5 if 1 else x)")
    assert (values(net.f(tf.ones([1]))), values(net.g(tf.ones([1])))) == ([2.0], [5.0])


def _halves(x):
    assert x.shape[0] % 2 == 0, "odd"
    return tf.reshape(x, [2, -1])


@mf.model
def _asserting(x: Float32[N]):
    assert x.shape[0] > 1 and len(x) < 2 * 5
    return _halves(x) * -1


def test_under_assertion_rewriting():
    assert "@pytest_ar" in _halves.__code__.co_names
    assert values(_asserting([1.0, 2.0])) == [[-1.0], [-2.0]]
    assert "-> Float32[2, N//2]" in _asserting.signature.replace(" // ", "//")
    with pytest.raises(mf.ShapeError, match="requires"):
        _asserting([1.0, 2.0, 3.0])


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


EDITED = """
    import helpers
    def near(x):
        return x * 2
    @mf.model
    def f(x: Float32[B]):
        return helpers.far(near(x)) + 1
"""


@pytest.mark.parametrize("edit", ["number", "operator", "moved", "broken", "deleted"])
def test_a_file_edited_after_import_never_makes_other_code_run(folder, edit):
    folder.save("def far(x):\n    return x * 10", "helpers")
    net = folder.load(EDITED)
    for path in (folder.path(), folder.path("helpers")):
        text = path.read_text()
        edits = {"number": text.replace("* ", "* 7"), "operator": text.replace("* ", " - ")}
        path.write_text({**edits, "moved": "\n\n" + text}.get(edit, "def ("))
        if edit == "deleted":
            path.unlink()
    assert values(net.f([1.0])) == [21.0]


def test_an_edited_default_is_not_taken_up(folder):
    folder.save("def far(x, scale=10):\n    return x * scale", "helpers")
    net = folder.load(EDITED)
    folder.save("def far(x, scale=777):\n    return x * scale", "helpers")
    assert values(net.f([1.0])) == [21.0]


def test_an_edit_that_pytest_could_hide(folder):
    text = (
        "def make():\n @mf.model\n def f(x, y):\n  assert x is not None\n  return x - y\n return f"
    )
    folder.save(text, "test_rewritten")
    pytest.register_assert_rewrite("test_rewritten")
    net = importlib.import_module("test_rewritten")
    assert "@pytest_ar" in vars(net)
    folder.save(text.replace("x - y", "y - x") + "\n\n", "test_rewritten")
    with pytest.raises(mf.SourceError, match="has changed"):
        net.make()(tf.ones([]), tf.zeros([]))


def test_an_edit_before_decorating_is_refused(folder):
    text = "def make():\n    return mf.model(lambda x: x + 1)"
    net = folder.load(text)
    folder.save(text.replace("+ 1", "+ 22"))
    with pytest.raises(mf.SourceError, match=r"(?s)has changed since it was imported.*reload"):
        net.make().check()


def test_a_reloaded_module_runs_its_new_code(folder):
    folder.save("def far(x):\n    return x * 10", "helpers")
    net = folder.load(EDITED)
    assert values(net.f([1.0])) == [21.0]
    folder.save(EDITED.replace("* 2", "* 300"))
    assert values(importlib.reload(net).f([1.0])) == [3001.0]
    assert net.f.signature.endswith("-> Float32[B]")


def test_no_source_says_why_and_what_to_do():
    namespace = {"mf": mf}
    exec("@mf.model\ndef f(x):\n    return x", namespace)
    with pytest.raises(mf.SourceError, match=r"(?s)`f`.*no source.*<string>.*in a file") as raised:
        namespace["f"](1.0)
    assert [found.code for found in raised.value.diagnostics] == ["tensor-unsupported"]
    with pytest.raises(mf.SourceError, match="written in Python"):
        mf.model(len)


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
        print({"tensorflow", "libcst", "numpy", "mathflow.frontend"} & sys.modules.keys())
    """
    folder.save(text, header="")
    ran = subprocess.run([sys.executable, folder.path()], capture_output=True, text=True)
    assert ran.stdout == "set()\n", ran.stderr


@pytest.mark.skipif(sys.version_info < (3, 12), reason="this Python cannot parse it")
def test_syntax_of_newer_pythons(folder):
    net = folder.load("""
        type Rows = Float32[B, 2]

        def first[T](items: list[T]) -> T:
            return items[0]

        @mf.model
        def f[T](x: Rows, tag: T = "a") -> Rows:
            return tf.identity(first([x]), name=f"{"n"}{tag}")
    """)
    assert net.f.signature.endswith("-> Float32[B, 2]")
    assert values(net.f([[1.0, 2.0]])) == [[1.0, 2.0]]
    assert folder.complaints() == ""
