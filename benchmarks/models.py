"""Whole models from examples/, against the same source under `tf.function`."""

import compileall
import gc
import importlib.util
import math
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf

import mathflow as mf
from benchmarks import Figure, best_seconds

# How each contender decorates the outermost method, and those that it calls.
CONTENDERS = {
    "mathflow": (mf.model, mf.model),
    "auto": (mf.model(jit="auto"), mf.model),
    "tf.function": (tf.function, lambda method: method),
    "XLA": (tf.function(jit_compile=True), lambda method: method),
}
LAYERS, HEADS, WIDTH, WORDS, CONTEXT = 6, 4, 256, 8192, 128
PROMPT, TOKENS = [5, 80, 7, 901], 3


def example(name: str, outermost: str, contender: str):
    """Import a copy of an example in which the contender stands for `mf.model`."""
    outer, inner = CONTENDERS[contender]
    path = Path(__file__).parents[1] / "examples" / f"{name}.py"
    spec = importlib.util.spec_from_file_location(f"{name}_{contender.replace('.', '_')}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)

    def decorate(method):
        return (outer if method.__qualname__ == outermost else inner)(method)

    with mock.patch.object(mf, "model", decorate):
        spec.loader.exec_module(module)
    return module


@cache
def gpt2_weights() -> dict[str, np.ndarray]:
    shapes = {"wte.weight": (WORDS, WIDTH), "wpe.weight": (CONTEXT, WIDTH)}
    parts = {"ln_f": (WIDTH,)}
    for n in range(LAYERS):
        parts |= {
            f"h.{n}.ln_1": (WIDTH,),
            f"h.{n}.ln_2": (WIDTH,),
            f"h.{n}.attn.c_attn": (WIDTH, 3 * WIDTH),
            f"h.{n}.attn.c_proj": (WIDTH, WIDTH),
            f"h.{n}.mlp.c_fc": (WIDTH, 4 * WIDTH),
            f"h.{n}.mlp.c_proj": (4 * WIDTH, WIDTH),
        }
    for name, shape in parts.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    rng = np.random.default_rng(0)
    return {name: rng.standard_normal(shape, np.float32) / 16 for name, shape in shapes.items()}


def decoding(contender: str) -> Callable[..., tf.Tensor]:
    """Return a function that decodes some tokens. `tf.function` traces once for each length."""
    gpt2 = example("gpt2", "GPT2.__call__", contender).GPT2(gpt2_weights(), LAYERS, HEADS)
    prompt, empty = tf.constant([PROMPT]), gpt2.empty_cache(1)

    def decode(count=TOKENS):
        tokens, cache = prompt, empty
        for _ in range(count):
            logits, cache = gpt2(tokens, cache)
            tokens = tf.argmax(logits, 1, tf.int32)[:, None]
        return logits

    return decode


def training(contender: str) -> Callable[..., tf.Tensor]:
    """Return a function that takes a step on one batch."""
    resnet = example("resnet", "Trainer.step", contender)
    tf.keras.utils.set_random_seed(0)
    trainer = resnet.Trainer()
    images, labels = tf.random.uniform([32, 16, 16, 1]), tf.range(32, dtype=tf.int64) % 10
    return lambda count=1: [trainer.step(images, labels) for _ in range(count)][-1]


def square(x):
    return tf.square(x)


def first_call(workload, contender: str, loaded: bool) -> float:
    if loaded:
        CONTENDERS[contender][0](square)(tf.ones([1]))
    call = partial(workload(contender), 1)
    # A full collection takes 0.25 s beside TensorFlow, and would fall to either side by chance.
    gc.collect()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def first_calls(name: str, workload, loaded: bool, rounds: int) -> Figure:
    """Time each in a new process, which has called one tiny function before if `loaded`."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["tensorflow", "keras", "sklearn.datasets"])
    best = {"mathflow": math.inf, "tf.function": math.inf}
    for contender in [*best] * rounds:
        with processes.Pool(1) as pool:
            seconds = pool.apply(first_call, (workload, contender, loaded))
        best[contender] = min(best[contender], seconds)
    title = f"{name}, first call, {'loaded' if loaded else 'cold'}"
    return Figure(title, "s", best["mathflow"], "tf.function", best["tf.function"], 1)


def run() -> Iterator[Figure]:
    # An installation compiles the package, and a checkout may not have.
    compileall.compile_dir(Path(mf.__file__).parent, quiet=1)
    # It would warn of the peers' traces for each length.
    tf.get_logger().setLevel("ERROR")
    for name, workload in {"GPT-2 decoding": decoding, "training step": training}.items():
        yield first_calls(name, workload, loaded=False, rounds=3)
        yield first_calls(name, workload, loaded=True, rounds=3)
        contenders = {contender: workload(contender) for contender in CONTENDERS}
        results = {contender: call() for contender, call in contenders.items()}
        for contender, result in results.items():
            np.testing.assert_allclose(result, results["tf.function"], 1e-3, 1e-4, True, contender)
        # The first twenty rounds also let "auto" choose.
        best = {key: 1000 * value for key, value in best_seconds(contenders, rounds=100).items()}
        yield Figure(name, "ms", best["mathflow"], "tf.function", best["tf.function"], 1)
        better = min("tf.function", "XLA", key=best.get)
        yield Figure(f'{name}, jit="auto"', "ms", best["auto"], better, best[better], 1.05)
