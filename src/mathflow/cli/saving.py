"""Saving the edits that `check --fix` and `annotate` have made, or showing them."""

import difflib
import io
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from mathflow.cli import output, terminal
from mathflow.diagnostics import printable
from mathflow.rewrite.drafts import Draft, NotEditable
from mathflow.rewrite.revision import Revision

_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_STYLES = {"+": "success", "-": "error", "@": "type"}


def finish(revision: Revision, *, as_diff: bool) -> None:
    """Save or show each draft. One that cannot be saved moves to `refused`, with a complaint."""
    for path, draft in list(revision.drafts.items()):
        try:
            _show(path, draft) if as_diff else _save(path, draft)
        except BrokenPipeError:
            raise
        except (OSError, NotEditable, UnicodeError) as error:
            revision.refused[path] = getattr(error, "strerror", None) or str(error)
            del revision.drafts[path]
    for path, reason in revision.refused.items():
        terminal.complain(f"cannot change {path}: {reason}")


def _save(path: Path, draft: Draft) -> None:
    file = Path(os.path.realpath(path))
    # Replacing a file asks only whether its folder may be written.
    if not file.stat().st_mode & _WRITABLE or not os.access(file, os.W_OK):
        raise NotEditable("it is read-only")
    if file.read_bytes() != draft.original:
        raise NotEditable("it has changed since it was read")
    output.replace_file(file, draft.data)


def _show(path: Path, draft: Draft) -> None:
    """Print a patch. Only a terminal gets it escaped, since `patch` needs the very bytes."""
    lines = list(_unified_diff(path, draft.original, draft.data))
    if not sys.stdout.isatty():
        sys.stdout.flush()
        sys.stdout.buffer.write(b"".join(lines))
        return
    paint = terminal.painter(sys.stdout)
    for line in b"".join(lines).decode(draft.encoding, errors="replace").splitlines():
        text = printable(line.expandtabs())
        print(paint(_STYLES[text[:1]], text) if text[:1] in _STYLES else text)


def _unified_diff(path: Path, old: bytes, new: bytes) -> Iterator[bytes]:
    name = os.fsencode(path) + b"\t" * (" " in str(path))
    before, after = (io.BytesIO(data).readlines() for data in (old, new))
    for line in difflib.diff_bytes(difflib.unified_diff, before, after, name, name):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
