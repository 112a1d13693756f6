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
            replace_file(Path(os.path.realpath(out)), text.encode())
    except OSError as error:
        raise Failure(f"cannot write {out}: {error.strerror}") from None


def _copy_owner(old: Path, new: Path) -> None:
    """Keep a file its user's when root rewrites it, as in a container. Others may not do so."""
    if sys.platform != "win32":
        with suppress(PermissionError):
            os.chown(new, old.stat().st_uid, old.stat().st_gid)


def replace_file(file: Path, data: bytes) -> None:
    draft = file.with_name(f".mathflow-{os.urandom(6).hex()}")
    try:
        with draft.open("xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        with suppress(FileNotFoundError):
            _copy_owner(file, draft)
            shutil.copymode(file, draft)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
