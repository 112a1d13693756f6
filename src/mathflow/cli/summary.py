"""What a check comes to: its last line, and its exit status."""

import sys
from collections import Counter
from dataclasses import dataclass, field

from mathflow import diagnostics
from mathflow.check.analysis import Analysis
from mathflow.cli import status, terminal
from mathflow.cli.terminal import counted
from mathflow.diagnostics import Diagnostic, Severity

_SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(slots=True)
class Summary:
    reported: list[tuple[Diagnostic, Severity]] = field(default_factory=list)
    _files: int = 0
    _models: int = 0
    _in_baseline: int = 0

    def add(self, analysis: Analysis, reported: list[tuple[Diagnostic, Severity]]) -> None:
        self.reported += reported
        self._files += 1
        self._models += len(analysis.models)
        self._in_baseline += len(analysis.diagnostics) - len(reported)

    @property
    def exit_status(self) -> int:
        if any(diagnostic.code == diagnostics.SYNTAX for diagnostic, _ in self.reported):
            return status.BAD_INPUT
        has_errors = any(severity == "error" for _, severity in self.reported)
        return status.ERRORS if has_errors else status.CLEAN

    def line(self) -> str:
        tally = Counter(severity for _, severity in self.reported)
        counts = [counted(tally[severity], severity) for severity in _SEVERITIES if tally[severity]]
        verdict = ", ".join(counts if tally["error"] else ["no errors", *counts])
        painted = terminal.painter(sys.stdout)("error" if tally["error"] else "success", verdict)
        known = f" ({self._in_baseline:,} more in the baseline)" if self._in_baseline else ""
        subject = f"{counted(self._models, 'model')} in {counted(self._files, 'file')}"
        return f"Checked {subject}: {painted}{known}"
