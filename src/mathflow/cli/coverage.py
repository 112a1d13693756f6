"""Which of TensorFlow the checker knows, for `mathflow ops` and docs/ops.md."""

import sys
from collections import defaultdict
from collections.abc import Mapping
from types import ModuleType
from typing import NamedTuple

from mathflow import ops
from mathflow.check import stubs
from mathflow.ops import layers


class Family(NamedTuple):
    title: str
    summary: str
    names: list[str]


def summary_of(infer: object) -> str:
    """Return the first line of the docstring of the module that defines a rule."""
    return (_home(infer).__doc__ or "").partition("\n")[0]


def op_families() -> list[Family]:
    return _families({name: rule.infer for name, rule in ops.all_rules().items()})


def layer_families() -> list[Family]:
    return _families({name: rule.infer for name, rule in layers.all_rules().items()})


def followed() -> list[str]:
    """Return the functions and classes that the evaluator follows itself, such as `tf.cond`."""
    modules = {name.rpartition(".")[0] for name in (*ops.all_rules(), *layers.all_rules())}
    names = {name for name in stubs.all_names() if name.startswith("tf.")}
    return sorted(names - {f"{module}.*" for module in modules})


def totals() -> str:
    return (
        f"{len(ops.all_rules())} ops and {len(layers.all_rules())} Keras layers and losses have"
        " rules, each under all of its aliases."
    )


def _home(infer: object) -> ModuleType:
    return sys.modules[getattr(infer, "func", infer).__module__]


def _families(rules: Mapping[str, object]) -> list[Family]:
    """Group the rules for reading, as their source is grouped."""
    members = defaultdict(list)
    for name, infer in rules.items():
        *_, package, module = _home(infer).__name__.split(".")
        title = "Keras functions: " * (package == "keras") + module.replace("_", " ")
        title = package if package == "einops" else title
        members[title, summary_of(infer)].append(name)
    return [Family(*heading, sorted(names)) for heading, names in sorted(members.items())]
