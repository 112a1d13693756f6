"""One small rule for each op, in a file for each family: `rules/` and, for Keras, `keras/`."""

import importlib
import pkgutil
from functools import cache

from mathflow.ops import catalogue, rules
from mathflow.ops.registry import LIBRARIES, RULES, Rule

# The rules of these are loaded when one of them is first asked for.
_ON_DEMAND = ("tf.keras.ops.", "tf.keras.random.", "tf.keras.backend.", "einops.")
# Each may build on those before it.
_KERAS_FAMILIES = (
    "elementwise reductions creation rearranging linear_algebra network signals images backend"
)


@cache
def tensorflow_rules() -> dict[str, Rule]:
    """Return the table, once it holds TensorFlow's ops and Python's operators."""
    for family in pkgutil.iter_modules(rules.__path__):
        importlib.import_module(f"{rules.__name__}.{family.name}")
    return RULES


@cache
def all_rules() -> dict[str, Rule]:
    tensorflow_rules()
    for family in _KERAS_FAMILIES.split():
        importlib.import_module(f"{__name__}.keras.{family}")
    importlib.import_module(f"{__name__}.einops.functions")
    return RULES


def find(name: str) -> Rule | None:
    """Return the rule for a function, given any of its aliases."""
    loaded = all_rules() if name.startswith(_ON_DEMAND) else tensorflow_rules()
    return loaded.get(catalogue.canonical(name))


def has_rules(package: str) -> bool:
    """Tell whether a package other than TensorFlow, such as `einops`, has had a rule declared."""
    return package in LIBRARIES
