"""Writing the file that `-o` names."""

import os
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mathflow.cli.status import Failure


def write(text: str, out: Path | None, inputs: Iterable[str | Path]) -> None:
    """Write all of the text or none of it. Without `out`, it goes to standard output."""
    if out is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode())
        return
    try:
        if out.exists() and any(os.path.exists(path) and out.samefile(path) for path in inputs):
            raise Failure(f"will not overwrite {out}, which is an input; name another file")
        if out.exists() and not out.is_file():
            # A pipe or a device must be written to, not replaced.
            out.write_bytes(text.encode())
        else:
            _replace(Path(os.path.realpath(out)), text.encode())
    except OSError as error:
        raise Failure(f"cannot write {out}: {error.strerror}") from None


def _replace(file: Path, data: bytes) -> None:
    draft = file.with_name(f".mathflow-{os.urandom(6).hex()}")
    try:
        with draft.open("xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(file, draft)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
