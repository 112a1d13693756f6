"""Programs that several of the command's tests use."""

import json
import textwrap
from pathlib import Path

HEADER = """\
import tensorflow as tf
import mathflow as mf
from mathflow import Float32, Int32
B, D, N, T = mf.dims("B D N T")
"""
GOOD = (
    HEADER
    + """
@mf.model
def classify(x: Float32[B, 2], w: Float32[3, 10]) -> Float32[B, 10]:
    lift = [[1.0, 0.0, 0.5], [0.0, 1.0, 0.5]]
    hidden = tf.nn.relu(x @ lift)
    return tf.nn.softmax(hidden @ w)
"""
)
BAD = GOOD.replace("[3, 10]", "[4, 10]")
CLASH = "cannot multiply [B, 3] by [4, 10]: inner sizes 3 and 4 differ"


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def program(text, name="net.py"):
    return write(name, HEADER + textwrap.dedent(text))


def notebook(*cells, name="book.ipynb"):
    """Write a notebook. A cell that starts with `# ` is Markdown."""
    kinds = ["markdown" if cell.startswith("# ") else "code" for cell in cells]
    records = [
        {"cell_type": kind, "metadata": {}, "source": textwrap.dedent(cell).splitlines(True)}
        for kind, cell in zip(kinds, cells, strict=True)
    ]
    return write(name, json.dumps({"cells": records, "metadata": {}, "nbformat": 4}))
