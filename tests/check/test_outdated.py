"""The table of what changed since TensorFlow 1, against the signatures of `tf.compat.v1`."""

import inspect

import pytest
import tensorflow as tf

from mathflow import ops
from mathflow.check.stubs.outdated import KEPT_ARGUMENTS

# Old and new names of parameters that kept their place and their meaning.
RENAMED = {
    *(("value", "input"), ("tensor", "input"), ("input_tensor", "input"), ("t", "input")),
    *(("filter", "filters"), ("keep_dims", "keepdims"), ("box_ind", "box_indices")),
    *(("m", "mean"), ("v", "variance")),
}


@pytest.mark.parametrize("module", ["", "nn", "math", "linalg", "image", "random"])
def test_the_arguments_that_are_kept_mean_the_same(module):
    old, new = (getattr(root, module, root) for root in (tf.compat.v1, tf))
    differing = {}
    for name in set(dir(old)) & set(dir(new)):
        if ops.find(f"tf.{module}.{name}".replace("..", ".")):
            before, after = (inspect.signature(getattr(m, name)).parameters for m in (old, new))
            kept = list(zip(before, after, strict=False))[: max(KEPT_ARGUMENTS.get(name, 99), 0)]
            changed = [(a, b) for a, b in kept if a != b and (a, b) not in RENAMED]
            differing |= {name: changed} if changed else {}
    assert differing == {}
