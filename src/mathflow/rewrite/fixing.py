"""`check --fix`: making the fixes that have one reading, where a check shows that they work."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import TypeAlias

from mathflow.check.analysis import Analysis
from mathflow.diagnostics import Diagnostic
from mathflow.rewrite.fixes import Fix, fixes_for
from mathflow.rewrite.revision import Revision, Version

# Picks the diagnostics that the user is shown, and so may want fixed.
Shown: TypeAlias = Callable[[Analysis], list[Diagnostic]]
_LONGEST_CHAIN = 50


def may_be_fixable(analysis: Analysis) -> bool:
    return any(each.is_certain for found in analysis.diagnostics for each in found.suggestions)


def fix_file(revision: Revision, path: Path, shown: Shown) -> int:
    """Accept each fix that works. Return how many there were."""
    if (first := revision.open(path)) is None:
        return 0
    version = first
    while better := next(_improvements(revision, version, shown), None):
        version = better
    if made := len(version.draft.rounds) - len(first.draft.rounds):
        revision.accept(version)
    return made


def _certain_fixes(version: Version, shown: Shown) -> Iterator[tuple[Diagnostic, Fix]]:
    source, everything = version.analysis.source, version.analysis.diagnostics
    for report in shown(version.analysis):
        if source and any(suggestion.is_certain for suggestion in report.suggestions):
            fixes = fixes_for(source, report, everything)
            yield from ((report, fix) for fix in fixes if fix.is_certain)


def _improvements(revision: Revision, start: Version, shown: Shown) -> Iterator[Version]:
    """Yield the versions that lack one of the reports, and have no new one."""
    for report, fix in _certain_fixes(start, shown):
        version: Version | None = revision.edited(start, fix.edits)
        for _ in range(_LONGEST_CHAIN):
            if version is None or version.reports < start.reports:
                break
            # One mistake hides those after it, so what a fix uncovers gets its own fix in turn.
            suspects = {(0, start.key(report)), *(version.reports - start.reports)}
            version = _with_one_fixed(revision, version, suspects, shown)
        if version and version.reports < start.reports:
            yield version


def _with_one_fixed(
    revision: Revision, version: Version, among: Container[object], shown: Shown
) -> Version | None:
    for report, fix in _certain_fixes(version, shown):
        if (0, version.key(report)) in among:
            return revision.edited(version, fix.edits)
    return None
