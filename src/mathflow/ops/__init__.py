"""One small rule for each op, in a file for each family under `rules/`."""

import importlib
import pkgutil
from functools import cache

from mathflow.ops import catalogue, rules
from mathflow.ops.registry import LIBRARIES, RULES, Rule


@cache
def all_rules() -> dict[str, Rule]:
    for family in pkgutil.iter_modules(rules.__path__):
        importlib.import_module(f"{rules.__name__}.{family.name}")
    return RULES


def find(name: str) -> Rule | None:
    """Return the rule for a function, given any of its aliases."""
    return all_rules().get(catalogue.canonical(name))


def has_rules(package: str) -> bool:
    """Tell whether a package other than TensorFlow, such as `einops`, has had a rule declared."""
    return package in LIBRARIES
