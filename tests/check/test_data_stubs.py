"""The stubs for data against the real libraries, where a Markdown suite would be too long."""

import random
import subprocess
import sys

import numpy as np
import pandas as pd

from mathflow.check.stubs.pandas import members
from tests.checking import check

_HEADER = "import numpy as np\nimport tensorflow as tf\n"
_INDICES = [
    "0",
    "-2",
    "3",
    ":",
    "1:",
    "::2",
    "...",
    "None",
    "[0, 1]",
    "[[0], [1]]",
    "[True, False]",
]
_JOINS = ["vstack", "hstack", "dstack", "column_stack", "stack", "concatenate"]


def _array(rng):
    return f"np.zeros({tuple(rng.choice([1, 2, 2, 3]) for _ in range(rng.randint(1, 3)))})"


def _expression(rng):
    a, b = _array(rng), _array(rng)
    sizes = [rng.choice([1, 2, 3, 4]) for _ in range(rng.randint(0, 2))] + [rng.choice([-1, 2])]
    parts = dict.fromkeys(rng.choices(_INDICES, k=rng.randint(1, 3)))
    # Two arrays of positions that do not broadcast are not followed, and these all do.
    return rng.choice(
        [
            f"{a}[{', '.join(part for part in parts if part[:2] != '[T' or len(parts) == 1)}]",
            f"np.{rng.choice(_JOINS)}([{a}, {b}])",
            f"np.concatenate([{a}, {b}], axis={rng.randint(-2, 2)})",
            f"np.{rng.choice('rc')}_[{a}, {b}]",
            f"{a} {rng.choice('+@')} {b}",
            f"{a}.reshape({sizes})",
        ]
    )


def test_random_expressions_have_numpys_shapes_and_mistakes(tmp_path):
    rng, lines = random.Random(0), []
    for text in (_expression(rng) for _ in range(600)):
        try:
            shape = eval(text, {"np": np}).shape
        except (ValueError, IndexError):
            lines.append(f"a = {text}  # error[tensor-shape]")
        else:
            known = "True" not in text
            lines.append(f"a = {text}" + f"  # type Float64{list(shape) or '[()]'}" * known)
    check(tmp_path, _HEADER + "\n".join(lines), header=False)


def test_no_attribute_of_a_frame_is_taken_for_a_column():
    public = {name for name in dir(pd.DataFrame) if not name.startswith("_")}
    assert public <= members.METHODS | members.PROPERTIES


def test_a_librarys_stubs_are_imported_when_its_name_is_met():
    program = """if True:
        import sys
        from mathflow.check import analysis, stubs

        def loaded():
            return "mathflow.check.stubs.pandas.sources" in sys.modules

        assert stubs.find("numpy.zeros") and not loaded()
        assert stubs.find("pandas.read_csv") and loaded() and "pandas" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", program], check=True)
