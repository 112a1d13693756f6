"""Keras's global settings, which are state of the evaluated program."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import branches
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.switches import (
    DATA_FORMAT,
    FLOATX,
    KERAS_SWITCHES,
    POLICY,
    Switch,
)
from mathflow.check.state.values import Invocation, Value, options
from mathflow.check.stubs.keras import naming
from mathflow.check.stubs.registry import implements
from mathflow.ops.keras_dtypes import unquantised
from mathflow.ops.values import Scalar, Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType

# What Keras 1 calls the data formats, after Theano and TensorFlow.
_DIM_ORDERINGS = {"th": "channels_first", "tf": "channels_last"}


def _values(ev: Evaluator, switch: Switch) -> list[Value]:
    return options(branches.resolve(ev, ev.switch(switch).value))


def _agreed(values: list[Value]) -> str | Scalar:
    first = values[0]
    certain = isinstance(first, str) and all(value == first for value in values)
    return str(first) if certain else Scalar("string")


def floatx(ev: Evaluator) -> DType:
    return policy_dtypes(_agreed(_values(ev, FLOATX)))[0]


def data_format(ev: Evaluator) -> str | Scalar:
    return _agreed(_values(ev, DATA_FORMAT))


def policy(ev: Evaluator) -> str | Scalar:
    """Return the name of the dtype policy that a layer gets unless it is given one."""
    values = _values(ev, POLICY)
    if all(value is not None for value in values):
        return _agreed(values)
    default = _agreed(_values(ev, FLOATX))
    name = _agreed([default if value is None else value for value in values])
    if not ev.traced:
        # Keras derives the policy from `floatx` once, and a later `set_floatx` does not change it.
        ev.store.write(ev.switch(POLICY), name)
    return name


@dataclass(frozen=True)
class Policy(LibraryObject):
    name: str | Scalar

    def attribute(self, ev: Evaluator, name: str) -> Value:
        compute, variable = policy_dtypes(self.name)
        known = {"name": self.name, "compute_dtype": compute, "variable_dtype": variable}
        return known.get(name, UNBOUND)


def policy_name(dtype: Value) -> str | Scalar:
    """Read a `dtype` argument of Keras's: a dtype, a policy or the name of either."""
    if isinstance(dtype, Policy) or (isinstance(dtype, DType) and not dtype.generic):
        return dtype.name
    return dtype if isinstance(dtype, str) else Scalar("string")


def policy_dtypes(dtype: Value) -> tuple[DType, DType]:
    """Return the dtype in which a policy computes, and that of its weights."""
    if not isinstance(name := policy_name(dtype), str):
        return dtypes.ANY, dtypes.ANY
    name = unquantised(name)
    compute = dtypes.from_name(name.removeprefix("mixed_")) or dtypes.ANY
    return compute, dtypes.FLOAT32 if name.startswith("mixed_") else compute


def _set(switch: Switch, ev: Evaluator, call: Invocation, /, *args: Value, **named: Value) -> Value:
    value = call.values[0] if len(call.values) == 1 else Unknown()
    known = policy_name(value) if switch is not DATA_FORMAT or isinstance(value, str) else Unknown()
    ev.store.write(ev.switch(switch), _DIM_ORDERINGS.get(str(known), known))
    return None


for _switch in KERAS_SWITCHES:
    for _home in ("config", "backend", "backend.common", "mixed_precision"):
        for _setter in _switch.setters:
            implements(f"tf.keras.{_home}.{_setter}", unspread=True)(partial(_set, _switch))


@implements("tf.keras.backend.floatx", "tf.keras.config.floatx")
def _floatx(ev: Evaluator, call: Invocation) -> Value:
    return _agreed(_values(ev, FLOATX))


@implements("tf.keras.backend.image_data_format", "tf.keras.config.image_data_format")
def _data_format(ev: Evaluator, call: Invocation) -> Value:
    return data_format(ev)


@implements(
    "tf.keras.config.dtype_policy",
    "tf.keras.mixed_precision.dtype_policy",
    "tf.keras.mixed_precision.global_policy",
)
def _global_policy(ev: Evaluator, call: Invocation) -> Value:
    return Policy(policy(ev))


@implements(
    "tf.keras.DTypePolicy",
    "tf.keras.dtype_policies.DTypePolicy",
    "tf.keras.mixed_precision.DTypePolicy",
    "tf.keras.mixed_precision.Policy",
)
def _policy(ev: Evaluator, call: Invocation, name: Value) -> Value:
    return Policy(policy_name(name))


@implements("tf.keras.backend.clear_session", "tf.keras.utils.clear_session")
def _clear_session(ev: Evaluator, call: Invocation, free_memory: Value = True) -> Value:
    ev.store.write(ev.switch(POLICY), None)
    naming.restart(ev)
    return None
