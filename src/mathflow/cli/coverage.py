"""Which of TensorFlow the checker knows, for `mathflow ops` and docs/ops.md."""

import sys
from collections import defaultdict
from typing import NamedTuple

from mathflow import ops
from mathflow.check import stubs
from mathflow.ops import layers

_LAYERS, _RULES = "mathflow.ops.layers", "mathflow.ops.rules"


class Family(NamedTuple):
    title: str
    summary: str
    names: list[str]


def summary_of(module: str) -> str:
    return (sys.modules[module].__doc__ or "").partition("\n")[0]


def op_families() -> list[Family]:
    return _families(_RULES, {name: rule.family for name, rule in ops.all_rules().items()})


def layer_families() -> list[Family]:
    rules = layers.all_rules().items()
    return _families(_LAYERS, {n: rule.infer.__module__.rpartition(".")[2] for n, rule in rules})


def followed() -> list[str]:
    """Return the functions and classes that the evaluator follows itself, such as `tf.cond`."""
    by_rule = ("tf.keras.layers.*", "tf.keras.losses.*")
    return sorted({n for n in stubs.all_names() if n.startswith("tf.") and n not in by_rule})


def totals() -> str:
    return (
        f"{len(ops.all_rules())} ops and {len(layers.all_rules())} Keras layers and losses have"
        " rules, each under all of its aliases."
    )


def _families(package: str, families: dict[str, str]) -> list[Family]:
    members = defaultdict(list)
    for name, family in families.items():
        members[family].append(name)
    return [
        Family(family.replace("_", " "), summary_of(f"{package}.{family}"), sorted(names))
        for family, names in sorted(members.items())
    ]
