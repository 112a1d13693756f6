"""The generated module is the user's own text, edited only where the code changes."""

import ast
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import tensorflow as tf

from mathflow.check.analysis import check_file
from mathflow.check.project import Project
from mathflow.rewrite import generate
from tests.checking import HEADER, check, load


def model(body):
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"@mf.model\ndef f(x: Float32[2], rate=1e-3):\n{body}\n"


def source_of(folder, text):
    return generate(*check(folder, text).models.values()).source


def alone(source):
    exec(source, namespace := {})
    return namespace


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        ("return x*1E-3+0x10 - 1_000. * rate", ["x*1E-3+0x10 - 1_000. * rate", "rate=1e-3"]),
        (
            "w = [\n    [1e-3, .5],  # first row\n    [2., 3],\n]\nreturn x[None] @ w",
            ["constant([\n        [1e-3, .5],  # first row\n        [2., 3],\n    ], tf."],
        ),
        (
            "#tight\ny = -x  # negated\nreturn y\n# done",
            ["#tight\n    y = -x  # negated", "# done"],
        ),
        (
            "return (\n    x[None]  # a row\n    @ x[:, None]  # a column\n)",
            ["# a row", "# a column"],
        ),
        (
            "if rate:  # usual\n    x = -x\n# never\nelse:  # rare\n    x += 1\nreturn x",
            ["if rate:  # usual", "    # never\n    else:  # rare\n        x += 1"],
        ),
        (
            "if x[0] > 0:  # usual\n    x = -x\nelse:  # rare\n    x = x+1\nreturn x",
            ["# usual", "# rare", "x = x+1"],
        ),
        ("return sum(\n    v  # each\n    for v in (x, x * len(x))\n)", ["v  # each\n"]),
        ("tf.print(f'{rate = :.1e}', R'\\d')\nreturn x", ["f'{rate = :.1e}', R'\\d'"]),
        ("\u03d5 = x\u1d40 = -x\nreturn \u03c6 + xT", ["\u03d5 = x\u1d40 = -x"]),
    ],
    ids=[
        "numbers",
        "literal",
        "comments",
        "product",
        "if",
        "cond",
        "generator",
        "strings",
        "names",
    ],
)
def test_spelling_and_comments_stay(tmp_path, body, kept):
    source = source_of(tmp_path, model(body))
    assert [text for text in kept if text not in source] == []
    assert alone(source)["f"](tf.ones([2])).dtype == tf.float32


@pytest.mark.parametrize(
    "body",
    [
        "(y): Float32[2] = (x +\n    1)\nreturn y",
        "y = x + \\\n\\\n    len(x)\nreturn y",
        "return x * len('''a\n\\\n  b\n# c''') * len(x)",
        "if x[0] > 0:\n    x = x * len('''a\n      b''')\nreturn x",
        "y = x; y = y * 2 if[1]else y\nreturn[1, 2] * y",
        "return x * len(f'''{len(x)}\n{\"a\"!r:>{len(x) + 4}}{{}}''')",
        "return x * len('\x1b[0m')  # \x1b[0m",
        "return -(x[None] @ x[:, None]) ** 2 * x[(len(x) - 1) :, ...]",
    ],
    ids=["annotated", "backslash", "string", "moved", "tight", "f-string", "escape", "brackets"],
)
def test_awkward_text_keeps_its_meaning(tmp_path, body):
    program = load(tmp_path, model(body).replace("@mf.model\n", ""))
    source, x = program.mf.model(program.f).source, tf.constant([1.0, 2.0])
    assert "\x1b" not in source
    np.testing.assert_array_equal(alone(source)["f"](x), program.f(x))


def test_a_long_sum_and_a_large_literal(tmp_path):
    total = " + ".join(f"{i % 7}e-3 * x" for i in range(1200))
    rows = "".join(f"    [{i}e-3, 1.],\n" for i in range(3000))
    source = source_of(tmp_path, model(f"w = [\n{rows}]\nreturn ({total}) * w"))
    assert source.count("e-3, 1.],\n") == 3000
    got = alone(source)["f"](tf.ones([2]))[-1]
    np.testing.assert_allclose(
        got, sum(i % 7 for i in range(1200)) * np.array([2.999e-3, 1e-3]), 1e-4
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("    ", "\t").encode(),
        lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
    ],
    ids=["CRLF", "BOM", "tabs", "latin-1"],
)
def test_a_file_as_people_save_it(tmp_path, save):
    text = model(
        "if rate:\n    é = x[None] @ x[:, None]  # carré\n    return é\nreturn x[None, :1]"
    )
    (path := tmp_path / "saved.py").write_bytes(save(HEADER + text))
    assert generate(*check_file(Project(), path).models.values()).source == source_of(
        tmp_path, text
    )


def test_copies_of_a_helper_that_differ_only_in_our_variables_are_one(tmp_path):
    helper = "def clipped(x):\n    if x[0] > 0:\n        x = -x\n    return x\n"
    source = source_of(tmp_path, helper + model("return clipped(x), clipped(x[:1]), clipped(-x)"))
    defined = [
        node.name for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)
    ]
    assert sorted(defined) == ["clipped", "f", "if_false", "if_true"]


def test_a_module_holds_the_models_and_records_that_it_uses(tmp_path):
    report = check(
        tmp_path,
        """
        class Pair(NamedTuple):
            low: Float32[N]
            high: Float32[N]

        @mf.model
        def weigh(x: Float32[K], w: Float32[K]):
            return x * w

        @mf.model
        def first(x: Float32[N], k: int):
            return Pair(x, x).low[0] + weigh(x[:k], tf.ones([k]))
    """,
    )
    module = alone(generate(report.models["first"]).source)
    np.testing.assert_array_equal(module["first"](tf.constant([1.0, 2.0, 3.0]), 2), [2, 3])


def test_a_module_names_what_it_lacks(tmp_path):
    text = "try:\n    import absent\n    ON = True\nexcept ImportError:\n    ON = False\n"
    module = alone(source_of(tmp_path, text + model("return x if ON else -x")))
    with pytest.raises(NameError, match="set ON in this module"):
        module["f"](tf.ones([2]))
    module["ON"] = False
    np.testing.assert_array_equal(module["f"](tf.ones([2])), [-1, -1])


def test_there_is_no_other_emitter():
    script = "import sys; sys.modules['libcst'] = None; import mathflow.rewrite"
    run = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert "libcst" in run.stderr.splitlines()[-1]


def test_layers_keras_ops_and_control_flow_are_typed_nodes(tmp_path):
    body = """
        y = tf.keras.ops.relu(DENSE(x[None]))
        for row in y:
            x = x + row[0]
        if x[0] > 0:
            x = -x
        return tf.map_fn(tf.reduce_sum, y) * x
    """
    report = check(tmp_path, "DENSE = tf.keras.layers.Dense(3)\n" + model(body))
    listing = str(generate(*report.models.values()).graph)
    for line in [
        "Float32[1, 3] = layer Dense(",
        "Float32[1, 3] = keras.ops.relu(",
        "Float32[2] = loop(",
        "Float32[2] = branch(",
        "Float32[1] = map(",
    ]:
        assert line in listing
