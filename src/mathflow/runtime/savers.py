"""Recognising the code of Keras and TensorFlow that saves functions.

Neither has a protocol for it. Keras writes a loss, an activation or a `Lambda` by name only if
`isinstance` says that it is a Python function, and SavedModel keeps only the attributes that are
`tf.function`s. A model says so to them alone: `inspect`, cloudpickle and AutoGraph would take
it at its word, and lose the decorator.
"""

from __future__ import annotations

import sys
from typing import Literal

_TENSORFLOWS = tuple(
    f"tensorflow.python.{name}"
    for name in ("saved_model.", "checkpoint.", "training.saving.", "trackable.converter")
)


def asking() -> Literal["keras", "saved_model"] | None:
    """Tell which saver, if any, reads the attribute whose getter calls this."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__") in ("abc", "typing"):
        frame = frame.f_back
    module = str(frame.f_globals.get("__name__"))
    if module.startswith(_TENSORFLOWS) or frame.f_code.co_name == "_trackable_children":
        return "saved_model"
    return "keras" if "keras.src.saving." in module else None
