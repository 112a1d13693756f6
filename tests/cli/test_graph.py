import itertools
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.cli.samples import BAD, GOOD, program, write

GPT2 = Path(__file__).parents[2] / "examples" / "gpt2.py"
SVG = "{http://www.w3.org/2000/svg}"


def edges(mathflow, target):
    assert mathflow("graph", target, "-o", "out.dot") == (0, "", "")
    text = Path("out.dot").read_text()
    labels = dict(re.findall(r'^  (n\d+) \[label="(.*?)", fill', text, re.M))
    found = re.findall(r'(n\d+) -> (n\d+) \[label="(.*)"\]', text)
    return {(labels[start], label, labels[end]) for start, end, label in found}


def test_edges_carry_the_shapes(mathflow):
    assert edges(mathflow, write("net.py", GOOD)) == {
        ("x", "Float32[B, 2]", "@"),
        ("constant", "lift: Float32[2, 3]", "@"),
        ("@", "Float32[B, 3]", "nn.relu"),
        ("nn.relu", "hidden: Float32[B, 3]", "@"),
        ("w", "Float32[3, 10]", "@"),
        ("@", "Float32[B, 10]", "nn.softmax"),
        ("nn.softmax", "Float32[B, 10]", "result"),
    }


def test_branches_loops_and_helpers(mathflow):
    program("""
    def squash(x):
        return tf.tanh(x)
    @mf.model
    def f(x: Float32[B, D], n: int, training: bool):
        for _ in range(n):
            x = squash(x)
        if training:
            x = x * 2
        return tf.reshape(x, [x.shape[0], -1])
    """)
    assert {(start, end) for start, _, end in edges(mathflow, "net.py:f")} == {
        ("x", "tanh"),
        ("tanh", "repeat for _ in range(n)"),
        ("repeat for _ in range(n)", "* 2"),
        ("repeat for _ in range(n)", "if training"),
        ("* 2", "if training"),
        ("if training", "reshape"),
        ("reshape", "result"),
    }


@pytest.mark.parametrize("name", ["Attention", "Block", "GPT2"])
def test_nothing_overlaps_or_sticks_out_in_the_pictures_of_gpt2(mathflow, name):
    assert mathflow("graph", f"{GPT2}:{name}.__call__", "-o", "out.svg").status == 0
    root = ElementTree.parse("out.svg").getroot()
    spans = []
    for text in root.iter(f"{SVG}text"):
        half = len(text.text) * float(text.get("font-size")) * 0.3
        spans.append((text.get("y"), float(text.get("x")) - half, float(text.get("x")) + half))
    assert len(spans) > 20
    assert all(0 < left < right < float(root.get("width")) for _, left, right in spans)
    for (row, _, right), (next_row, left, _) in itertools.pairwise(sorted(spans)):
        assert row != next_row or right < left


def test_the_users_text_stays_text(mathflow):
    program("""
    @mf.model
    def f(x: dict[str, Float32[B]]):
        return -x['<b>"&\\\\N]']
    """)
    for suffix in ("svg", "gv", "mmd"):
        assert mathflow("graph", "net.py", "-o", f"out.{suffix}").status == 0
    texts = [text.text for text in ElementTree.parse("out.svg").iter(f"{SVG}text")]
    assert r"""x['<b>"&\\N]']""" in texts
    assert r"""[label="x['<b>\"&amp;\\\\N]']",""" in Path("out.gv").read_text()
    assert '["x[#39;#60;b#62;#34;#38;#92;#92;N]#39;]"]' in Path("out.mmd").read_text()


@pytest.mark.parametrize(
    ("source", "out", "status", "complaint"),
    [(GOOD, "out.png", 2, "use .svg, .dot, .gv, .mmd"), (BAD, "out.svg", 1, "cannot multiply")],
)
def test_refusals(mathflow, source, out, status, complaint):
    outcome = mathflow("graph", write("net.py", source), "-o", out)
    assert outcome.status == status and complaint in outcome.err and not Path(out).exists()
