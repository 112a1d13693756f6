"""Putting TensorFlow's state of a thread back after Ctrl-C.

TensorFlow enters graph mode in generators that change the state and then open a `try`. An
interrupt between the two is never undone. One between a generator's `yield` and its `with` block
is undone late, when the traceback lets go of the generator, and then sets a stale mode.
"""

from __future__ import annotations

import gc
import traceback
import types
from contextlib import suppress
from typing import Any

from tensorflow.python import pywrap_tfe
from tensorflow.python.autograph.core import ag_ctx
from tensorflow.python.eager import context
from tensorflow.python.framework import ops

_THREAD_DATA = ("is_eager", "scope_name", "device_name", "device_spec")


class Restored:
    """A context manager. It is a class, since a generator would have the same gaps."""

    def __enter__(self) -> None:
        current = context.context()
        self._data = data = current._thread_local_data
        self._values = [getattr(data, name) for name in _THREAD_DATA]
        stacks: list[list[Any]] = [
            current.context_switches.stack,
            ops._default_graph_stack.stack,
            ag_ctx._control_ctx(),
        ]
        self._stacks = [(stack, stack.copy()) for stack in stacks]
        self._was_recording = not pywrap_tfe.TFE_Py_TapeSetIsStopped()

    def __exit__(
        self, kind: object, error: BaseException | None, trace: types.TracebackType | None
    ) -> None:
        if error is None or not _is_interrupt(error):
            return
        _close_generators(error)
        for name, value in zip(_THREAD_DATA, self._values, strict=True):
            setattr(self._data, name, value)
        for stack, items in self._stacks:
            stack[:] = items
        if self._was_recording:
            pywrap_tfe.TFE_Py_TapeSetRestartOnThread()
        # An outer `with` of TensorFlow's may have tripped over what an inner one left behind.
        if isinstance(error, Exception):
            raise next(e for e in _chain(error) if not isinstance(e, Exception)) from None


def _chain(error: BaseException | None) -> list[BaseException]:
    errors: list[BaseException] = []
    while error is not None and error not in errors:
        errors.append(error)
        error = error.__context__
    return errors


def _is_interrupt(error: BaseException) -> bool:
    return not isinstance(error, Exception) or any(
        isinstance(cause, KeyboardInterrupt) for cause in _chain(error)
    )


def _close_generators(error: BaseException) -> None:
    """Run their `finally` blocks now. The user's frames keep their locals, for a debugger."""
    for cause in _chain(error):
        frames = [frame for frame, _ in traceback.walk_tb(cause.__traceback__)]
        # A handler that raised keeps alive the frame that it interrupted.
        for frame in frames + [last.f_back for last in frames[-1:] if last.f_back]:
            if str(frame.f_globals.get("__name__")).startswith(("tensorflow.", "contextlib")):
                with suppress(RuntimeError):
                    frame.clear()
                    # Before Python 3.13 a traced frame has a copy of its locals. Reading renews it.
                    _ = frame.f_locals
    gc.collect()
