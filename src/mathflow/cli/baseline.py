"""`--baseline`: the diagnostics that a project already has, so that only new ones are reported.

An entry holds no line number, and so survives edits elsewhere in its file.
"""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mathflow import diagnostics
from mathflow.check.syntax.source import Source
from mathflow.cli import output
from mathflow.cli.status import Failure
from mathflow.diagnostics import Diagnostic
from mathflow.shapes.origin import Mention, Note

_FORMAT_VERSION = 1
_VERSION_KEY = "mathflow_baseline"


class Entry(NamedTuple):
    code: str
    message: str
    # The text of the line, without its spaces.
    line: str
    # The line that opens its block, or else the one above. It only tells equal entries apart.
    context: str

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.code, self.message, self.line


class Baseline:
    def __init__(self, path: Path, may_be_missing: bool) -> None:
        self._path = path
        # By file, named from the baseline's folder so that the working directory does not matter.
        self._entries = _read(path, may_be_missing)

    def new_among(self, found: Sequence[Diagnostic], source: Source) -> list[Diagnostic]:
        """Return the diagnostics of a file that are not listed. Each entry excuses only one."""
        listed = Counter(self._entries.get(self._name(source.path), ()))
        unmatched: list[tuple[Diagnostic, Entry]] = []
        for diagnostic in found:
            entry = _entry(diagnostic, source)
            if listed[entry] > 0:
                listed[entry] -= 1
            else:
                unmatched.append((diagnostic, entry))
        moved = Counter(entry.identity for entry in listed.elements())
        new = []
        for diagnostic, entry in unmatched:
            moved[entry.identity] -= 1
            if moved[entry.identity] < 0:
                new.append(diagnostic)
        return new

    def accept(self, found: Sequence[Diagnostic], source: Source) -> None:
        """List these diagnostics for a file, in the place of those that it had."""
        mistakes = (diagnostic for diagnostic in found if diagnostic.code != diagnostics.REVEAL)
        self._entries[self._name(source.path)] = [_entry(d, source) for d in mistakes]

    def save(self) -> None:
        """Write the file. Those that this run did not check keep their entries, if they exist."""
        files = {
            name: [entry._asdict() for entry in sorted(entries)]
            for name, entries in sorted(self._entries.items())
            if entries and os.path.exists(self._path.parent / name)
        }
        text = json.dumps({_VERSION_KEY: _FORMAT_VERSION, "files": files}, indent=2)
        output.write(text + "\n", self._path, inputs=())

    def _name(self, file: str) -> str:
        folder = os.path.realpath(self._path.parent)
        return Path(os.path.relpath(os.path.realpath(file), folder)).as_posix()


def _read(path: Path, may_be_missing: bool) -> dict[str, list[Entry]]:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        data = b""
    except OSError as error:
        raise Failure(f"cannot read {path}: {error.strerror}") from None
    if not data.strip():
        if may_be_missing:
            return {}
        raise Failure(f"there is no baseline in {path}; write one with --update-baseline")
    try:
        content = json.loads(data)
        if (found := content[_VERSION_KEY]) != _FORMAT_VERSION:
            problem = f"has format {found!r}, and this mathflow reads {_FORMAT_VERSION}"
            raise Failure(f"{path} {problem}; upgrade mathflow")
        entries: defaultdict[str, list[Entry]] = defaultdict(list)
        for name, records in content["files"].items():
            entries[name] += (Entry(*(str(r[key]) for key in Entry._fields)) for r in records)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        fix = "name another file, or delete it and write it again with --update-baseline"
        raise Failure(f"{path} is not a mathflow baseline, or is damaged; {fix}") from None
    return entries


def _entry(diagnostic: Diagnostic, source: Source) -> Entry:
    parts = Note(diagnostic.message).parts
    message = "".join(part.text if isinstance(part, Mention) else part for part in parts)
    lines = source.reported_lines(diagnostic.cell)
    context = _context(lines, min(diagnostic.line, len(lines)) - 1)
    return Entry(diagnostic.code, message, "".join(diagnostic.text.split()), context)


def _context(lines: Sequence[str], index: int) -> str:
    indent = _indent(lines[index])
    above = (lines[i] for i in reversed(range(index)) if lines[i].strip())
    return next((line for line in above if not indent or _indent(line) < indent), "").strip()


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
