"""Write src/mathflow/ops/catalogue.json from the installed TensorFlow.

The catalogue lets the checker know TensorFlow's names, parameters and dtypes without importing it.
"""

import ast
import inspect
import json
from pathlib import Path
from types import ModuleType
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

TARGET = Path(__file__).parents[1] / "src/mathflow/ops/catalogue.json"

# In order of preference: a function is filed under its name in the first of these that has it.
MODULES = """
    tf tf.nn tf.math tf.linalg tf.random tf.strings tf.image tf.signal tf.sparse tf.io tf.bitwise
    tf.quantization tf.debugging tf.dtypes tf.nest tf.math.special tf.nn.experimental
    tf.random.experimental tf.keras.losses tf.keras.activations tf.keras.layers
    tf.keras.ops tf.keras.ops.image tf.keras.random tf.keras.backend
""".split()  # noqa: SIM905
# The aliases that would give way to a rarer name, were they taken in alphabetical order.
PREFERRED = {"tf.keras.ops.max", "tf.keras.ops.min"}


# Classes whose attributes are strings that ops take as arguments.
CHOICES = ["tf.image.ResizeMethod", "tf.keras.losses.Reduction"]


def resolve(path: str) -> Any:
    found = tf
    for part in path.split(".")[1:]:
        found = getattr(found, part)
    return found


def format_default(default: object) -> str:
    if isinstance(default, tf.DType):
        return f"tf.{default.name}"
    try:
        ast.literal_eval(repr(default))
    except (ValueError, SyntaxError):
        return "?"
    return repr(default)


def format_parameters(function: Any) -> list[str] | None:
    try:
        signature = inspect.signature(function.__init__ if isinstance(function, type) else function)
    except (TypeError, ValueError):
        return None
    spelled = []
    for parameter in list(signature.parameters.values())[isinstance(function, type) :]:
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        if parameter.kind is parameter.KEYWORD_ONLY and not any(p[0] == "*" for p in spelled):
            spelled.append("*")
        given = parameter.default is not parameter.empty
        spelled.append(stars + parameter.name + f"={format_default(parameter.default)}" * given)
    return spelled


def allowed_dtypes(op: str) -> dict[str, str]:
    definition = op_def_registry.get(op)
    return {
        attribute.name: " ".join(sorted(tf.as_dtype(t).name for t in types))
        for attribute in (definition.attr if definition else ())
        if attribute.type == "type" and (types := attribute.allowed_values.list.type)
    }


def constants() -> dict[str, str]:
    found = {}
    for owner in ["tf", "tf.dtypes", *CHOICES]:
        for name in sorted(n for n in dir(resolve(owner)) if not n.startswith("_")):
            member = getattr(resolve(owner), name)
            if isinstance(member, str | tf.DType):
                found[f"{owner}.{name}"] = getattr(member, "name", member)
    return found


def build() -> dict[str, dict[str, Any]]:
    functions, aliases, others = {}, {}, {}
    seen: dict[int, str] = {}
    for module in MODULES:
        others[module] = []
        public = (name for name in dir(resolve(module)) if not name.startswith("_"))
        for name in sorted(public, key=lambda name: (f"{module}.{name}" not in PREFERRED, name)):
            path, member = f"{module}.{name}", getattr(resolve(module), name)
            plain = callable(member) and not isinstance(member, ModuleType)
            if not plain or (parameters := format_parameters(member)) is None:
                others[module].append(name)
            elif id(member) in seen:
                aliases[path] = seen[id(member)]
            else:
                seen[id(member)], functions[path] = path, parameters
    ops = {op: types for op in sorted(dir(tf.raw_ops)) if (types := allowed_dtypes(op))}
    about = {"tensorflow": tf.__version__, "keras": tf.keras.__version__}
    return {
        "about": about,
        "functions": functions,
        "aliases": aliases,
        "others": others,
        "constants": constants(),
        "ops": ops,
    }


def render(catalogue: dict[str, dict[str, Any]]) -> str:
    """One entry a line, so that a new TensorFlow gives a readable diff."""
    sections = (
        f'"{title}": {{\n'
        + ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        + "\n}"
        for title, entries in catalogue.items()
    )
    return "{\n" + ",\n".join(sections) + "\n}\n"


if __name__ == "__main__":
    TARGET.write_text(render(build()))
