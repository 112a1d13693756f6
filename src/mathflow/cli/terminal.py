"""Colour, progress and complaints."""

import os
import sys
import threading
import time
from typing import Self, TextIO

from mathflow.diagnostics import Painter, plain, printable

_STYLES = {
    "error": "1;31",
    "warning": "1;33",
    "note": "1;36",
    "success": "1;32",
    "strong": "1",
    "margin": "34",
    "type": "36",
}
_PATIENCE_SECONDS = 0.5
_REDRAW_SECONDS = 0.1
_BAR_WIDTH = 24


def painter(stream: TextIO) -> Painter:
    return _coloured if _is_terminal(stream) and not os.environ.get("NO_COLOR") else plain


def _coloured(style: str, text: str) -> str:
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if text else ""


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def complain(message: str) -> None:
    text = "\n".join(map(printable, message.split("\n")))
    print(f"mathflow: {painter(sys.stderr)('error', 'error')}: {text}", file=sys.stderr)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class Progress:
    """A line on the terminal that counts files, once the check has lasted long enough to notice."""

    def __init__(self, total: int, patience: float = _PATIENCE_SECONDS) -> None:
        self._total, self._done = total, 0
        self._due = time.monotonic() + patience
        self._shown = False
        # One long file must not keep the line from appearing.
        self._alarm = threading.Timer(patience, self._draw)
        self._writing = threading.RLock()

    def __enter__(self) -> Self:
        if self._total and _is_terminal(sys.stderr):
            self._alarm.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._alarm.cancel()
        if self._alarm.is_alive():
            self._alarm.join()
        self._clear()

    def show(self, done: int) -> None:
        self._done = done
        if time.monotonic() >= self._due and _is_terminal(sys.stderr):
            self._draw()

    def print(self, text: str) -> None:
        """Print to standard output, above the line."""
        with self._writing:
            was_shown = self._shown
            self._clear()
            print(text, flush=True)
            if was_shown:
                self._draw()

    def _draw(self) -> None:
        bar = "#" * (_BAR_WIDTH * self._done // self._total)
        with self._writing:
            self._write(f"Checking [{bar:{_BAR_WIDTH}}] {self._done:,}/{self._total:,}")
            self._due, self._shown = time.monotonic() + _REDRAW_SECONDS, True

    def _clear(self) -> None:
        if self._shown:
            self._write("")
            self._shown = False

    def _write(self, line: str) -> None:
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
