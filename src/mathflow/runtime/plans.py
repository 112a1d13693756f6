"""What a runner remembers of earlier calls, so that it need not check or trace them again.

From the quickest to the most general: a shortcut is for plain arguments of exact types, a plan for
any arguments of exact types, a size check for all sizes that a relaxed trace serves, and a family
holds the traces for calls that differ only in sizes.
"""

from __future__ import annotations

import threading
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from mathflow.runtime import conversions, direct
from mathflow.runtime.auto.racing import Race
from mathflow.runtime.conversions import Conversions
from mathflow.runtime.entry import Checked
from mathflow.runtime.live import libraries
from mathflow.runtime.structures import Leaf
from mathflow.runtime.traces import Shapes, Trace

_MOST_PLANS = 256
_MOST_FAMILIES = 64
_MOST_TRACES = 64
_Value = TypeVar("_Value")


class Plan(NamedTuple):
    """What to do with arguments of types that have passed the checks."""

    trace: Trace
    run: Trace | Race
    conversions: Conversions


class SizeCheck:
    """The conditions that a signature puts on the dynamic sizes of a relaxed trace."""

    def __init__(self, trace: Trace, checked: Checked, wanted: Conversions) -> None:
        self.trace, self.conversions = trace, wanted
        self._places, self._conditions = checked.places(), checked.open_conditions()

    def admits(self, shapes: Shapes) -> bool:
        """False means only that the whole check must decide, and say what is wrong."""
        if not self.trace.serves(shapes):
            return False
        places = self._places.items()
        values = {symbol: sizes[axis] or 0 for symbol, (i, axis) in places if (sizes := shapes[i])}
        try:
            return all(condition.holds(values) for condition in self._conditions)
        except (KeyError, ZeroDivisionError):
            return False


@dataclass
class Family:
    """The traces for calls that differ only in sizes."""

    traces: list[Trace] = field(default_factory=list)
    can_relax: bool = True


class TraceCache:
    """Each table is bounded. They are read freely, and changed only under `lock`."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.shortcuts: dict[Hashable, Plan] = {}
        self.plans: dict[Hashable, Plan] = {}
        self.size_checks: dict[Hashable, SizeCheck] = {}
        self._families: dict[Hashable, Family] = {}

    def keep(self, table: dict[Hashable, _Value], key: Hashable, value: _Value) -> None:
        with self.lock:
            table[key] = value
            if len(table) > _MOST_PLANS:
                del table[next(iter(table))]

    def family(self, key: Hashable) -> Family:
        # Putting it back moves it to the end, so that the one used longest ago is the first.
        family = self._families[key] = self._families.pop(key, Family())
        if len(self._families) > _MOST_FAMILIES:
            self.forget(*self._families.pop(next(iter(self._families))).traces)
        return family

    def add(self, family: Family, trace: Trace) -> None:
        family.traces.append(trace)
        if len(family.traces) > _MOST_TRACES:
            self.forget(family.traces[0])

    def forget(self, *traces: Trace) -> None:
        with self.lock:
            for table in (self.shortcuts, self.plans, self.size_checks):
                for key in [key for key, entry in table.items() if entry.trace in traces]:
                    del table[key]
            for family in self._families.values():
                family.traces = [trace for trace in family.traces if trace not in traces]


def type_key(leaf: Leaf) -> Hashable:
    value = leaf.value
    if isinstance(value, tf.Tensor):
        return direct.type_key(value)
    if isinstance(value, (np.ndarray, np.generic)):
        return rank_key(leaf), value.shape
    if isinstance(value, tf.Variable):
        return "variable", value.dtype, libraries.sizes_of(value), value.trainable
    spec: Hashable = tf.type_spec_from_value(value)
    return spec


def rank_key(leaf: Leaf) -> Hashable:
    """Return a leaf's type, but for the sizes that a trace can leave open."""
    value = leaf.value
    if isinstance(value, tf.Tensor):
        return "tensor", value.dtype, value.shape.rank
    if isinstance(value, (np.ndarray, np.generic)):
        return "array", value.dtype, value.ndim, leaf.is_data and conversions.natural_dtype(leaf)
    return type_key(leaf)


def aliases(leaves: list[Leaf]) -> list[int]:
    """Tell which variables are passed more than once."""
    first: dict[int, int] = {}
    variables: list[Any] = [leaf.value for leaf in leaves if isinstance(leaf.value, tf.Variable)]
    return [first.setdefault(id(variable), len(first)) for variable in variables]
