"""Runs the benchmarks, and prints each figure beside its peer and its target."""

import argparse
import importlib
import os
import platform
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import Figure


def checking(module) -> Iterator[Figure]:
    found = module.run(rounds=2)

    def seconds(name: str, peer: str, most: float | None) -> Figure:
        return Figure(name, "s", found[f"{name} (s)"], peer, found[f"{peer} (s)"], most)

    yield seconds("1,000 lines", "import tensorflow", 1 / 8)
    yield Figure("1,000 lines, memory", "MB", found["1,000 lines (MB)"], "the limit", 150, 1)
    yield seconds("10,000 lines", "1,000 lines", 11)
    yield seconds("depth 300", "depth 30", 11)
    yield seconds("2,000 unrelated files", "1,000 lines", None)


def plugin_overhead(module) -> Iterator[Figure]:
    found = module.run()
    for cache in ("cold", "warm"):
        own, plain = (found[f"{cache}_{kind}_seconds"] for kind in ("plugin", "plain"))
        yield Figure(f"2,000 unrelated files, {cache}", "s", own, "mypy alone", plain, 1.05)


def algebra(module) -> Iterator[Figure]:
    rows = module.run()
    own, peers = [], []
    for name, seconds in rows.items():
        row = {contender: 1000 * value for contender, value in seconds.items()}
        faster = min("tf.function", "XLA", key=row.get)
        yield Figure(name, "ms", row["mathflow"], "tf.function", row["tf.function"], 1)
        yield Figure(name, "ms", row["mathflow"], "by hand", row["by hand"], 1.2)
        own.append(row["mathflow"])
        peers.append(row[faster])
    mean = statistics.geometric_mean
    title = f"geometric mean of {len(rows)}"
    yield Figure(title, "ms", mean(own), "graph or XLA", mean(peers), 1 / 5)


def applications(module) -> Iterator[Figure]:
    """Problems whose operands have declared properties. Our times include checking those."""
    rows = importlib.import_module("benchmarks.algebra").run(cases=module.CASES)
    rows = {name: {key: 1000 * value for key, value in row.items()} for name, row in rows.items()}
    for name, row in rows.items():
        row["graph or XLA"] = min(row["tf.function"], row["XLA"])
        yield Figure(name, "ms", row["mathflow"], "graph or XLA", row["graph or XLA"], 1 / 0.9)
    mean = {key: statistics.geometric_mean(row[key] for row in rows.values()) for key in row}
    for peer, most in ("graph or XLA", None), ("by hand", 1.25):
        yield Figure(
            f"geometric mean of {len(rows)}", "ms", mean["mathflow"], peer, mean[peer], most
        )


def as_given(module, *arguments) -> Iterator[Figure]:
    yield from module.run(*arguments)


# Those that start processes come first: a child's peak memory starts at its parent's.
BENCHMARKS = {
    "checking": checking,
    "scripts": as_given,
    "editing": as_given,
    "plugin_overhead": plugin_overhead,
    "calls": as_given,
    "models": as_given,
    "algebra": algebra,
    "linnea": applications,
    "estimation": applications,
}


def line(figure: Figure) -> str:
    target = "" if figure.most is None else f"<= {figure.most:.3g}"
    return (
        f"{figure.name:<38}{figure.value:9.2f} {figure.unit:<3}"
        f"{figure.peer:>20}{figure.peer_value:9.2f}"
        f"{figure.ratio:8.3f}  {target:<9}{'MISSED' if figure.missed else ''}"
    ).rstrip()


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--scripts", type=Path, metavar="FOLDER", help="what `scripts` checks")
    options = parser.parse_args()
    names, arguments = options.names, {"scripts": [options.scripts]}
    if strays := set(names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark `{min(strays)}`: choose from {', '.join(BENCHMARKS)}")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for name, figures in BENCHMARKS.items():
        if name in names or not names:
            print(f"\n{name:<38}{'mathflow':>9}{'peer':>24}{'ratio':>17}  target", flush=True)
            start = time.perf_counter()
            module = importlib.import_module(f"benchmarks.{name}")
            for figure in figures(module, *arguments.get(name, ())):
                print(line(figure), flush=True)
            print(f"(took {time.perf_counter() - start:.0f} s)")


if __name__ == "__main__":
    main()
