"""How long `mathflow check` takes as a whole process: `python -m benchmarks checking`."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import mathflow

_HEADER = """\
import tensorflow as tf

import mathflow as mf
from mathflow import Float32, Int32

B, T, D, H, W = mf.dims("B T D H W")
"""
# Fifty lines. Each copy has sizes of its own, so that no cache makes the later ones cheap.
_MODELS = """

@mf.model
def norm_{n}(x: Float32[..., D], gain: Float32[D]) -> Float32[..., D]:
    mean = tf.reduce_mean(x, axis=-1, keepdims=True)
    variance = tf.reduce_mean(tf.square(x - mean), axis=-1, keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-5) * gain


@mf.model
def attend_{n}(x: Float32[B, T, D], w: Float32[D, 3 * D], gain: Float32[D]) -> Float32[B, T, D]:
    b, t, d = x.shape
    q, k, v = tf.split(norm_{n}(x, gain) @ w, 3, axis=-1)
    q = tf.transpose(tf.reshape(q, [b, t, {size}, d // {size}]), [0, 2, 1, 3])
    k = tf.transpose(tf.reshape(k, [b, t, {size}, d // {size}]), [0, 2, 1, 3])
    v = tf.transpose(tf.reshape(v, [b, t, {size}, d // {size}]), [0, 2, 1, 3])
    scores = tf.matmul(q, k, transpose_b=True) / (d // {size}) ** 0.5
    mask = tf.linalg.band_part(tf.ones([t, t]), -1, 0)
    weights = tf.nn.softmax(scores - 1e9 * (1 - mask))
    return x + tf.reshape(tf.transpose(weights @ v, [0, 2, 1, 3]), [b, t, d])


@mf.model
def features_{n}(images: Float32[B, H, W, 3], kernel: Float32[5, 5, 3, {size}]):
    hidden = tf.nn.relu(tf.nn.conv2d(images, kernel, 1, "VALID"))
    pooled = tf.nn.max_pool2d(hidden, 2, 2, "SAME")
    return tf.reduce_mean(pooled, axis=[1, 2])


@mf.model
def recur_{n}(xs: Float32[B, T, {size}], w: Float32[{size} + D, D]) -> Float32[B, D]:
    state = tf.zeros([xs.shape[0], w.shape[1]])
    for step in range(xs.shape[1]):
        state = tf.tanh(tf.concat([xs[:, step], state], axis=1) @ w)
    return state


@mf.model
def loss_{n}(
    images: Float32[B, 32, 32, 3],
    labels: Int32[B],
    kernel: Float32[5, 5, 3, {size}],
    w: Float32[{size}, 10],
    training: bool,
) -> Float32[()]:
    hidden = features_{n}(images, kernel)
    if training:
        hidden = tf.nn.dropout(hidden, 0.1)
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, hidden @ w)
    return tf.reduce_mean(losses) + 1e-4 * tf.nn.l2_loss(w)
"""
_LINK = """

@mf.model
def level_{n}(x: Float32[B, D], w: Float32[D, D]) -> Float32[B, D]:
    return tf.tanh({inner} @ w)
"""


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def models(lines: int) -> str:
    copies = lines // _MODELS.count("\n")
    return _HEADER + "".join(_MODELS.format(n=n, size=n + 2) for n in range(copies))


def nested(depth: int) -> str:
    """Return a chain of models, the outermost first, in which each calls the next."""
    inner = [f"level_{n + 1}(x, w)" for n in range(depth - 1)] + ["x"]
    return _HEADER + "".join(_LINK.format(n=n, inner=call) for n, call in enumerate(inner))


def compile_package() -> None:
    """An installation compiles the package, and a checkout may not have."""
    compileall.compile_dir(Path(mathflow.__file__).parent, quiet=1)


def best_usage(
    commands: dict[str, list[str]], rounds: int, may_find_errors: bool = False
) -> dict[str, Usage]:
    """Run Python with each list of arguments in turn, and return the quickest round of each."""
    runs = [{k: _measure(c, may_find_errors) for k, c in commands.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in runs) for name in commands}


def _measure(arguments: list[str], may_find_errors: bool) -> Usage:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    # Status 2 is for a file that cannot be parsed, which public folders have too.
    if process.returncode not in ((0, 1, 2) if may_find_errors else (0,)):
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Usage(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))


def run(rounds: int = 3) -> dict[str, float]:
    """Return the best of some interleaved rounds. mathflow keeps no cache, so each is a first."""
    sources = {
        "1,000 lines": models(1_000),
        "10,000 lines": models(10_000),
        "depth 30": nested(30),
        "depth 300": nested(300),
    }
    compile_package()
    with tempfile.TemporaryDirectory() as folder:
        check = ["-m", "mathflow", "check", "--strict"]
        commands = {"import tensorflow": ["-c", "import tensorflow"]}
        for number, (name, text) in enumerate(sources.items()):
            (file := Path(folder, f"models_{number}.py")).write_text(text)
            commands[name] = [*check, str(file)]
        (others := Path(folder, "others")).mkdir()
        for number in range(2_000):
            text = f"import os\nimport other_{number // 2}\n" + "SEPARATOR = os.sep\n" * 100
            (others / f"other_{number}.py").write_text(text)
        commands["2,000 unrelated files"] = [*check, str(others)]
        best = best_usage(commands, rounds)
    seconds = {name: usage.seconds for name, usage in best.items()}
    return {
        **{f"{name} (s)": value for name, value in seconds.items()},
        "1,000 lines (MB)": best["1,000 lines"].megabytes,
        "1,000 lines / import tensorflow": seconds["1,000 lines"] / seconds["import tensorflow"],
        "10,000 lines / 1,000 lines": seconds["10,000 lines"] / seconds["1,000 lines"],
        "depth 300 / depth 30": seconds["depth 300"] / seconds["depth 30"],
    }


if __name__ == "__main__":
    for figure, value in run().items():
        print(f"{figure:<34}{value:8.3f}")
