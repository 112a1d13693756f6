"""What the plugin adds to mypy's time on a project that uses neither TensorFlow nor Keras."""

import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

MODULE = """\
import json
from dataclasses import dataclass
{imports}

@dataclass
class Record{n}:
    name: str
    tags: list[str]
    weight: float = 1.0

    def describe(self, prefix: str = "") -> str:
        return prefix + json.dumps({{"name": self.name, "tags": sorted(self.tags)}})


def heaviest{n}(records: list[Record{n}], limit: int = 3) -> dict[str, float]:
    ranked = sorted(records, key=lambda record: record.weight, reverse=True)
    totals: dict[str, float] = {{}}
    for record in ranked[:limit]:
        for tag in record.tags:
            totals[tag] = totals.get(tag, 0.0) + record.weight
    return totals
"""
SETTINGS = {"plain": "", "plugin": "plugins = mathflow_mypy\n"}


def write_project(folder: Path, files: int) -> None:
    for n in range(files):
        imports = "\n".join(f"import module{k}" for k in {n // 2, n // 7} - {n})
        (folder / f"module{n}.py").write_text(MODULE.format(n=n, imports=imports))
    for name, setting in SETTINGS.items():
        (folder / f"{name}.ini").write_text(
            f"[mypy]\nstrict = true\ncache_dir = .{name}\n{setting}"
        )


def seconds(folder: Path, name: str) -> float:
    """Return the processor time of one run, which other work disturbs less than the clock's."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "mypy", "--config-file", f"{name}.ini", "."]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def run(files: int = 2000, rounds: int = 6) -> dict[str, float]:
    """Return the best seconds with and without the plugin, cold and warm, and the share added."""
    figures: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        write_project(folder, files)
        for _ in range(rounds):
            for name in SETTINGS:
                shutil.rmtree(folder / f".{name}", ignore_errors=True)
                for cache in ("cold", *["warm"] * 4):
                    key, took = f"{cache}_{name}_seconds", seconds(folder, name)
                    figures[key] = min(took, figures.get(key, took))
    for cache in ("cold", "warm"):
        ratio = figures[f"{cache}_plugin_seconds"] / figures[f"{cache}_plain_seconds"]
        figures[f"{cache}_added_percent"] = 100 * (ratio - 1)
    return figures


if __name__ == "__main__":
    for figure, value in sorted(run().items()):
        print(f"{figure}: {value:.2f}")
