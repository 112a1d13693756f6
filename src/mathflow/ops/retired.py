"""What became of the names of TensorFlow 1 that no longer exist."""

import tomllib
from functools import cache
from pathlib import Path


def replacement(name: str) -> str | None:
    """Return what to use instead of `name`, worded to follow "use": `tf.math.log` for `tf.log`."""
    return replacements().get(name)


@cache
def replacements() -> dict[str, str]:
    tables = tomllib.loads(Path(__file__).with_name("retired.toml").read_text())
    found: dict[str, str] = {}
    for module, names in tables["moved"].items():
        found |= {f"tf.{name}": f"{module}.{name.rpartition('.')[2]}" for name in names.split()}
    for advice, names in tables["replaced"].items():
        found |= {f"tf.{name}": advice for name in names.split()}
    return found
