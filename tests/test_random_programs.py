"""Random models against plain `tf.function`: the same values and gradients, and true types.

`MATHFLOW_SEEDS=0:500 pytest tests/test_random_programs.py` runs more of them.
"""

import os

import numpy as np
import pytest
import tensorflow as tf

import mathflow as mf
from mathflow.check.semantics import containers
from tests.random_programs.programs import generate
from tests.runtime import saved

folder = saved.folder
SEEDS = range(*map(int, os.environ.get("MATHFLOW_SEEDS", "0:5").split(":")))
TOLERANCES = {"float32": 2e-3, "float64": 1e-7}


def calls(seed, dtype):
    """The second differs from the first only in its sizes, and so gets a relaxed trace."""
    chance = np.random.default_rng(seed)
    batches, widths = chance.permutation(4) + 1, chance.permutation(4) + 1
    flag, k = bool(chance.integers(2)), int(chance.integers(1, 4))
    for b, n, changed in zip(batches, widths, [False, False, True], strict=False):
        x, y = (tf.constant(chance.uniform(-1, 1, shape), dtype) for shape in ([b, n], [n, 3]))
        yield x, y, flag != changed, k % 3 + 1 if changed else k


def results(function, *arguments):
    return [tensor.numpy() for tensor in function(*arguments)]


def results_and_gradients(function, x, y, *options):
    with tf.GradientTape() as tape:
        tape.watch([x, y])
        outputs = function(x, y, *options)
        loss = sum(tf.reduce_sum(tf.sin(output)) for output in outputs)
    gradients = tape.gradient(loss, [x, y], unconnected_gradients="zero")
    return [tf.convert_to_tensor(tensor).numpy() for tensor in (*outputs, *gradients)]


def reference(run, plain, call):
    """Run under `tf.function`, or eagerly where that lets a program down.

    AutoGraph refuses some patterns of early returns. With some nested loops that `break`, the graph
    gives empty results, or its gradient fails.
    """
    try:
        traced = run(plain, *call)
        if all(array.size for array in traced):
            return traced
    except tf.errors.InvalidArgumentError:
        pass
    except ValueError as error:
        if "must also have a return statement" not in str(error):
            raise
    return run(plain.python_function, *call)


def evaluated(tensor_type, x):
    """Return the dtype and the shape that a type stands for in a call."""
    dtype, _, axes = containers.format_type(tensor_type).partition("[")
    shape = eval(f"[{axes}", dict(zip("BN", x.shape, strict=True)))
    return dtype.lower(), () if shape == [()] else tuple(shape)


@pytest.mark.filterwarnings("ignore:warning.tensor-suspicious")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_model_agrees_with_tensorflow(folder, seed):
    program = generate(seed)
    print(program.model)
    plain = folder.load(program.plain, "plain", header="").f
    optimized = folder.load(program.model, header="").f
    exact = mf.model(optimized.__wrapped__, optimize=False)
    report = folder.check()
    assert [d.render() for d in report.diagnostics if d.severity != "warning"] == []
    assert optimized.signature == report.models["f"].signature
    tolerance = TOLERANCES[program.dtype]
    for index, call in enumerate(calls(seed, program.dtype)):
        # Tracing gradients takes most of the time, so they are compared for one call.
        run = results_and_gradients if index == (seed + 1) % 3 else results
        expected = reference(run, plain, call)
        inferred = [evaluated(result, call[0]) for result in report.models["f"].result]
        assert inferred == [(array.dtype.name, array.shape) for array in expected[:2]]
        for model in (exact, optimized):
            for found, wanted in zip(run(model, *call), expected, strict=True):
                margin = tolerance * max(1, abs(wanted).max())
                np.testing.assert_allclose(found, wanted, rtol=0, atol=margin, strict=True)
