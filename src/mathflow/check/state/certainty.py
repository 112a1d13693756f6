"""When a failure in plain code is certain enough to report.

Each undecided branch on the way to a line leaves a flag on the path. A plain `Flag` is a test that
the checker could not follow: it may well have looked at the very shapes that fail, so the line may
never run with them. The kinds here say more.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from mathflow import diagnostics
from mathflow.shapes.conditions import Compare, Condition, Flag, flag
from mathflow.shapes.size import Size

_CODES = (diagnostics.SHAPE, diagnostics.DTYPE, diagnostics.LITERAL, diagnostics.GRADIENT)


class FreeFlag(Flag):
    """A truth that data, chance or the environment decides, so that either arm may well run."""


class SettingFlag(FreeFlag):
    """A comparison of a string or a float that is not known."""

    setting: object
    # The frame of the function that compares it.
    frame: object


class CaughtFlag(Flag):
    """Marks code whose exceptions are caught, or even expected."""


class StoppedFlag(Flag):
    """Marks code after a call that may never return, such as `sys.exit`."""


def free_flag() -> Condition:
    return Compare(Size.of(FreeFlag("a condition", opposite="not a condition")), "!=")


def setting_flag(setting: object, frame: object, path: Iterable[Condition]) -> Condition:
    """Return the truth of a comparison, which may follow from one that a caller has made."""
    earlier = (f for f in _flags(path) if isinstance(f, SettingFlag) and f.setting is setting)
    if any(other.frame is not frame for other in earlier):
        return flag()
    symbol = SettingFlag("a condition", opposite="not a condition")
    symbol.setting, symbol.frame = setting, frame
    return Compare(Size.of(symbol), "!=")


def caught_flag() -> Condition:
    return Compare(Size.of(CaughtFlag("no exception", opposite="an exception")), "!=")


def stopped_flag() -> Condition:
    return Compare(Size.of(StoppedFlag("a return", opposite="no return")), "!=")


def is_failure(code: str) -> bool:
    """Tell whether a code stands for an exception that running the line would raise."""
    return code in _CODES


def _flags(path: Iterable[Condition]) -> Iterator[Flag]:
    return (symbol for step in path for symbol in step.symbols if isinstance(symbol, Flag))


def is_caught(path: Iterable[Condition]) -> bool:
    return any(isinstance(each, CaughtFlag) for each in _flags(path))


def is_stopped(path: Iterable[Condition]) -> bool:
    return any(isinstance(each, StoppedFlag) for each in _flags(path))


def is_reachable(path: Iterable[Condition]) -> bool:
    """Tell whether some run takes this path, with nothing on it to catch an exception."""
    return all(isinstance(each, FreeFlag) for each in _flags(path))


def may_be_run(path: Sequence[Condition]) -> bool:
    """Tell whether some run takes this path, or it lies where exceptions are caught."""
    return is_reachable(path) or is_caught(path)
