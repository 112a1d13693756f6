"""Keeping our own frames out of the tracebacks of the user's mistakes."""

from __future__ import annotations

import types

from mathflow.errors import MathflowError

# How the name of each generated module starts.
GENERATED = "<mathflow "


def hide_our_frames(error: BaseException) -> None:
    """Drop mathflow's frames from a user's mistake. Any other error may be ours, and keeps them."""
    entries = []
    entry = error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    in_body = any(_module(entry.tb_frame).startswith(GENERATED) for entry in entries)
    if not in_body and not isinstance(error, MathflowError):
        return
    kept = None
    for entry in reversed(entries):
        if _module(entry.tb_frame).partition(".")[0] != "mathflow" or _is_in_nn(entry.tb_frame):
            kept = types.TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    error.__traceback__ = kept


def _module(frame: types.FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_in_nn(frame: types.FrameType) -> bool:
    return _module(frame) == "mathflow.nn"
