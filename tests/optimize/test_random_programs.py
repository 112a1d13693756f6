import os

import numpy as np
import pytest

from tests.optimize import harness
from tests.optimize.programs import Program

COUNT = int(os.environ.get("MATHFLOW_OPTIMIZER_PROGRAMS", 30))


@pytest.mark.parametrize("seed", range(COUNT))
def test_every_plan_gives_the_values_and_gradients_of_the_written_program(seed, tmp_path):
    program, rng = Program(seed), np.random.default_rng(seed)
    # An index needs an axis that is not empty.
    smallest = 1 if "0]" in program.source or "-1]" in program.source else 0
    sizes = [{"B": 2, "K": 3, "M": 4, "N": 5}, {x: int(rng.integers(smallest, 3)) for x in "BKMN"}]
    shapes = program.parameters.values()
    tensors = [harness.draw(shapes, each, rng, program.dtype) for each in sizes]
    harness.assert_same(harness.load(tmp_path, program.source).f, tensors)
