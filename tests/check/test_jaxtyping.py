"""A call gets an error exactly where the real jaxtyping refuses its arguments."""

import random

import jaxtyping
import pytest
import tensorflow as tf

from mathflow.check.analysis import check_file
from mathflow.check.project import Project
from tests.checking import write

_FIRST = ["n m", "n n", "*b n", "n *b m", "... m", "_ n", "#n m", "n 2", "rows=n _m", "m", ""]
_SECOND = [*_FIRST, "*b", "*c n", "#m #n", "#2 n", "*_ m"]
# jaxtyping works these out only from names that it has already bound.
_ARITHMETIC = ["n+m", "2*n m", "n-1 m", "n*m", "(n+1)//2"]
_FAMILIES = "Shaped Num Real Inexact Float Complex Integer Int UInt Bool Float32 Int64 UInt8"
_DTYPES = "bool uint8 int32 int64 float16 bfloat16 float32 float64 complex64"


def accepts(annotations, tensors):
    with jaxtyping.jaxtyped("context"):
        types = (getattr(jaxtyping, family)[tf.Tensor, axes] for family, axes in annotations)
        return all(map(isinstance, tensors, types))


def disagreements(folder, calls):
    """Each call is a list of annotations, and a list of the shapes and dtypes that are passed."""
    lines, refused = ["import jaxtyping", "import tensorflow as tf"], set()
    for annotations, arguments in calls:
        typed = (f'jaxtyping.{family}[tf.Tensor, "{axes}"]' for family, axes in annotations)
        lines.append(f"def f({', '.join(f'x{i}: {hint}' for i, hint in enumerate(typed))}): pass")
        lines.append(f"f({', '.join(f'tf.zeros({s}, tf.{dtype})' for s, dtype in arguments)})")
        if not accepts(annotations, [tf.zeros(*argument) for argument in arguments]):
            refused.add(len(lines))
    assert 0 < len(refused) < len(calls)
    report = check_file(Project(), write(folder, "\n".join(lines), header=False))
    differing = refused ^ {diagnostic.line for diagnostic in report.diagnostics}
    return [lines[line - 2 : line] for line in sorted(differing)]


@pytest.mark.parametrize("seed", range(3))
def test_shapes(tmp_path, seed):
    chance = random.Random(seed)

    def argument(axes):
        rank = max(len(axes.split()) + chance.choice([0, 0, 0, 0, 1, -1]), 0)
        return [chance.choice([1, 2, 2, 3]) for _ in range(rank)], "float32"

    pairs = [(chance.choice(_FIRST), chance.choice(_SECOND)) for _ in range(200)]
    pairs += [("n m", axes) for axes in _ARITHMETIC * 10]
    calls = [([("Float", axes) for axes in pair], list(map(argument, pair))) for pair in pairs]
    assert not disagreements(tmp_path, calls)


def test_dtypes(tmp_path):
    calls = [
        ([("Float", "n"), (family, "n")], [([2], "float64"), ([2], dtype)])
        for family in _FAMILIES.split()
        for dtype in _DTYPES.split()
    ]
    assert not disagreements(tmp_path, calls)
