"""What Keras hands from layer to layer outside the arguments: `training`, and masks.

A layer that takes no `training` still passes on its caller's, which Keras keeps for the thread. A
mask travels as an attribute of its tensor. `tf.function` sees neither, and so gives wrong results.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable
from typing import Any

import tensorflow as tf

from mathflow.runtime.keys import key_of

_MASK = "_keras_mask"


def _thread_state(name: str) -> Any:
    return sys.modules["keras.src.backend.common.global_state"].get_global_attribute(name)


def is_stateless() -> bool:
    """Tell whether other values stand in for the layers' variables, as in `stateless_call`."""
    return _thread_state("stateless_scope") is not None


def inherited() -> tuple[Hashable, ...]:
    """Return a key for the arguments that the layer being called hands down to its own layers."""
    if (context := _thread_state("current_call_ctx")) is None:
        return ()
    given = vars(context).items()
    return tuple([(name, key_of(value)) for name, value in given if name != "entry_layer"])


def mask_of(value: Any) -> Any:
    # `getattr` would go through `Tensor.__getattr__`, which is slow to fail.
    return vars(value).get(_MASK) if isinstance(value, tf.Tensor) else None


def set_mask(tensor: Any, mask: Any) -> None:
    setattr(tensor, _MASK, mask)


def holds_mask(value: Any) -> bool:
    """Tell whether an argument is a tensor with a mask, or a plain container with one inside."""
    if isinstance(value, dict):
        return any(map(holds_mask, value.values()))
    if isinstance(value, (list, tuple)):
        return any(map(holds_mask, value))
    return mask_of(value) is not None
