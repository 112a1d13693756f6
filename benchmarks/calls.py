"""What a checked call of a small net costs, against an unchecked call of a `tf.function`."""

import gc
import itertools
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

import mathflow as mf
from benchmarks import Figure, best_seconds
from mathflow import Float32

B, D, H, N = mf.dims("B D H N")
_SHAPES = [(64, 64), (64,), (64, 10), (10,)]


def net(
    x: Float32[B, D], w1: Float32[D, H], b1: Float32[H], w2: Float32[H, N], b2: Float32[N]
) -> Float32[B, N]:
    return tf.nn.relu(x @ w1 + b1) @ w2 + b2


def net_class(decorate):
    class Net(tf.Module):
        def __init__(self, weights):
            self.w1, self.b1, self.w2, self.b2 = map(tf.Variable, weights)

        @decorate
        def predict(self, x: Float32[B, 64]) -> Float32[B, 10]:
            return tf.nn.relu(x @ self.w1 + self.b1) @ self.w2 + self.b2

    return Net


def compare(name, own, peer, most) -> Figure:
    np.testing.assert_allclose(own(), peer(), rtol=1e-5, atol=1e-5)
    best = best_seconds({"own": own, "peer": peer}, rounds=150, calls=10)
    return Figure(name, "µs", 1e6 * best["own"], "tf.function", 1e6 * best["peer"], most)


def resident_megabytes() -> float:
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def growth(name, call, arguments, warm_up) -> Figure:
    """Compare the memory of the process after all calls with that after the first few."""
    for argument in itertools.islice(arguments, warm_up):
        call(argument)
    before = resident_megabytes()
    for argument in arguments:
        call(argument)
    return Figure(name, "MB", resident_megabytes(), "before", before, 1.01)


def run() -> Iterator[Figure]:
    rng = np.random.default_rng(0)
    x, *weights = (tf.constant(rng.normal(size=s) / 8, tf.float32) for s in [(1, 64), *_SHAPES])
    for jit in (False, True):
        mode = "XLA" if jit else "graph"
        decorators = mf.model(jit=jit), tf.function(jit_compile=jit)
        functions = [decorate(net) for decorate in decorators]
        yield compare(f"function, {mode}", *(partial(f, x, *weights) for f in functions), 1 / 4)
        own, peer = (net_class(decorate)(weights) for decorate in decorators)
        yield compare(
            f"method, {mode}", lambda n=own: n.predict(x), lambda n=peer: n.predict(x), 1 / 4
        )
        arrays = (partial(f, x.numpy(), *weights) for f in functions)
        yield compare(f"function given an array, {mode}", *arrays, 1)
    if Path("/proc/self/statm").exists():
        predict = net_class(mf.model)(weights).predict
        yield growth("memory after 100,000 calls", predict, itertools.repeat(x, 101_000), 1_000)
        # The largest comes first, so that what its tensors need is in both figures.
        batches = (np.ones([size, 64], np.float32) for size in range(1_300, 0, -1))
        yield growth("memory after 1,000 shapes", predict, batches, 300)
