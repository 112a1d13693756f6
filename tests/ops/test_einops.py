"""The rules for einops against the real library, on seeded calls, valid and nearly valid."""

import math
import os
import random

import einops
import numpy as np
import pytest
import tensorflow as tf
from einops.layers import tensorflow as einops_layers

from mathflow.ops.einops import mixing
from mathflow.ops.values import Problem, UnknownResult
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.solver import Solver
from mathflow.shapes.tensor import Tensor
from tests.ops.symbolic import apply

DRAWS = 25 * int(os.environ.get("MATHFLOW_EXAMPLES", "12"))
NAMES = ["b", "h", "w", "c2", "n_heads"]
SLIPS = [*NAMES, "...", "1", "2", "()", "(", ")", "_", "0", "h,", "->", "*", ""]


class Draw(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.sizes = {name: self.randint(1, 3) for name in NAMES} | {"2": 2, "3": 3, "1": 1}
        self.batch = self.choices([1, 2, 3], k=self.randint(0, 2))
        self.dtype = self.choice(["float32", "float32", "float64", "int32", "bool"])
        self.convert = self.choice([tf.constant, tf.constant, np.asarray])

    def slips(self):
        return self.random() < 0.12

    def names(self):
        return self.sample(NAMES, self.randint(0, 4))

    def grouped(self, names):
        groups = []
        for name in self.sample(names, len(names)):
            joins = groups and groups[-1] != ["..."] and name != "..." and self.random() < 0.35
            groups[-1].append(name) if joins else groups.append([name])
        return groups

    def tensor(self, groups):
        parts = (
            self.batch if g == ["..."] else [math.prod(map(self.sizes.get, g))] for g in groups
        )
        shape = [size for part in parts for size in part]
        if self.slips():
            shape = self.choice([[*shape, 2], shape[1:], [n + 1 for n in shape[:1]] + shape[1:]])
        return self.convert(np.ones(shape, self.dtype))

    def pattern(self, text):
        words = text.split(" ")
        if self.slips():
            words[self.randrange(len(words))] = self.choice(SLIPS)
        return " ".join(words)

    def lengths(self, left, new=()):
        wanted = [name for group in left for name in group[1:] + group[:1] * self.slips()]
        given = {name: self.sizes[name] for name in [*wanted, *new] if name in NAMES}
        if self.slips():
            given[self.choice(NAMES)] = self.randint(1, 3)
        return dict(list(given.items())[self.slips() :])


def written(groups):
    return " ".join(g[0] if len(g) == 1 else f"({' '.join(g)})" for g in groups)


def transformation(draw, name):
    shared = draw.names() + ["..."] * (draw.random() < 0.3)
    extra = draw.sample([n for n in [*NAMES, "2", "3"] if n not in shared], draw.randint(0, 2))
    left = draw.grouped(shared + extra * (name == "reduce") + ["1"] * draw.slips())
    right = draw.grouped(shared + extra * (name == "repeat") + ["1"] * draw.slips())
    if right[-2:-1] == [["..."]] and draw.random() < 0.5:
        right[-2:] = [["...", *right[-1]]]
    x = draw.tensor(left)
    x = list(x) if len(x.shape) > 1 and draw.slips() else x
    args = [x, draw.pattern(f"{written(left)} -> {written(right)}")]
    args += [draw.choice([*einops.einops._reductions, "avg"])] * (name == "reduce")
    return args, draw.lengths(left, extra * (name == "repeat"))


def einsum(draw, _):
    draw.convert, draw.dtype = tf.constant, draw.choice(["float32", "int32"])
    terms = [draw.names() + ["..."] * (draw.random() < 0.2) for _ in range(draw.randint(1, 2))]
    used = list(dict.fromkeys(name for term in terms for name in term))
    output = [name for name in draw.sample(used, len(used)) if name == "..." or draw.random() < 0.6]
    text = draw.pattern(f"{' , '.join(map(' '.join, terms))} -> {' '.join(output)}")
    return [*(draw.tensor([[name] for name in term]) for term in terms), text], {}


def packing(draw, name):
    names = draw.names()[:3]
    names.insert(draw.randint(0, len(names)), "*")
    shapes = [draw.choices([1, 2, 3], k=draw.randint(0, 2)) for _ in range(draw.randint(1, 3))]

    def tensor(middle):
        draw.batch = middle
        return draw.tensor([["..." if each == "*" else each] for each in names])

    if name == "pack":
        return [list(map(tensor, shapes)), draw.pattern(" ".join(names))], {}
    whole = tensor([sum(map(math.prod, shapes))])
    shapes = [[-1 if draw.random() < 0.2 else size for size in shape] for shape in shapes]
    return [whole, shapes, draw.pattern(" ".join(names))], {}


def typed(value):
    if isinstance(value, list | tuple):
        return [typed(item) for item in value]
    if isinstance(value, tf.Tensor | np.ndarray | np.generic):
        form = "tensor" if tf.is_tensor(value) else "numpy"
        return Tensor(dtypes.BY_NAME[value.dtype.name], tuple(map(Size.of, value.shape)), form)
    return value


def assert_same(ours, real, call):
    if isinstance(real, list):
        assert len(ours) == len(real), call
        for pair in zip(ours, real, strict=True):
            assert_same(*pair, call)
    elif isinstance(real, Tensor):
        assert (ours.shape, ours.form) == (real.shape, real.form), call
        assert ours.dtype.admits(real.dtype), call
    else:
        assert ours == real, call


def agree(ours, real, call):
    """Return whether the call is valid, or None if the rule cannot tell."""
    try:
        expected = typed(real())
    except Exception as error:
        expected = error
    try:
        result = ours()
    except UnknownResult:
        return None
    except Problem as problem:
        assert isinstance(expected, Exception), (call, problem.message)
        return False
    assert not isinstance(expected, Exception), (call, expected)
    assert_same(result, expected, call)
    return True


def assert_varied(verdicts):
    assert verdicts.count(True) > DRAWS / 4 and verdicts.count(False) > DRAWS / 10
    assert verdicts.count(None) < DRAWS / 20


@pytest.mark.parametrize(
    ("name", "draw_call"),
    [
        *((name, transformation) for name in ("rearrange", "reduce", "repeat")),
        ("einsum", einsum),
        *((name, packing) for name in ("pack", "unpack")),
    ],
)
def test_a_function_agrees_with_einops(name, draw_call):
    def trial(seed):
        args, kwargs = draw_call(Draw(seed), name)
        return agree(
            lambda: apply(f"einops.{name}", *typed(args), **kwargs),
            lambda: getattr(einops, name)(*args, **kwargs),
            (typed(args), kwargs),
        )

    assert_varied([trial(seed) for seed in range(DRAWS)])


@pytest.mark.filterwarnings("ignore")
def test_einmix_agrees_with_einops():
    def trial(seed):
        draw = Draw(seed)
        draw.convert, draw.dtype = tf.constant, "float32"
        old, new, *kept = draw.sample(NAMES, draw.randint(2, 4))
        left, right = draw.grouped([old, *kept]), draw.grouped([new, *kept])
        pattern = draw.pattern(f"{written(left)} -> {written(right)}")
        weight, bias = draw.pattern(f"{old} {new}"), draw.choice([None, new, new, old])
        x, sizes = draw.tensor(left), draw.lengths(left, [old, new])

        def ours():
            call = mixing.MIX.bind([typed(x), pattern, weight, bias], sizes, Solver())
            return [mixing.MIX.infer(call), mixing.weight_shapes(pattern, weight, bias, sizes)]

        def real():
            layer = einops_layers.EinMix(pattern, weight, bias, **sizes)
            return [layer(x), [tuple(each.shape) for each in layer.weights]]

        return agree(ours, real, (x.shape, pattern, weight, bias, sizes))

    assert_varied([trial(seed) for seed in range(DRAWS)])
