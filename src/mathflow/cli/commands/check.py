"""`mathflow check`."""

import gc
import sys
from argparse import Namespace
from collections import Counter
from dataclasses import replace

from mathflow import diagnostics
from mathflow.check.analysis import check_file
from mathflow.check.project import Project
from mathflow.cli import status, terminal
from mathflow.cli.discovery import discover
from mathflow.cli.formats import FORMATS
from mathflow.cli.terminal import Progress, counted
from mathflow.diagnostics import Diagnostic, Severity

_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


def execute(options: Namespace) -> int:
    files = discover(options.paths)
    project, progress = Project(), Progress(len(files))
    tally: Counter[Severity] = Counter()
    models, unreadable = 0, False
    # Syntax trees live as long as the check, and looking through them for garbage is wasted.
    thresholds = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    try:
        for done, file in enumerate(files):
            progress.show(done)
            report = check_file(project, file.path, always_parse=file.named)
            strict = file.settings.strict if options.strict is None else options.strict
            models += len(report.models)
            unreadable |= report.is_unreadable
            for found in report.diagnostics:
                # The file may have been read first through an import, under another path.
                diagnostic = replace(found, span=found.span._replace(file=str(file.path)))
                severity = _severity(diagnostic, strict)
                tally[severity] += 1
                progress.clear()
                print(FORMATS[options.format](diagnostic, severity), flush=True)
    finally:
        gc.set_threshold(*thresholds)
        progress.clear()
    if options.format == "text":
        print(_summary(tally, models, len(files)))
    return status.BAD_INPUT if unreadable else status.ERRORS if tally["error"] else status.CLEAN


def _severity(diagnostic: Diagnostic, strict: bool) -> Severity:
    return "error" if strict and diagnostic.code != diagnostics.REVEAL else diagnostic.severity


def _summary(tally: Counter[Severity], models: int, files: int) -> str:
    severities: tuple[Severity, ...] = ("error", "warning", "note")
    counts = [counted(tally[severity], severity) for severity in severities if tally[severity]]
    verdict = ", ".join(counts if tally["error"] else ["no errors", *counts])
    painted = terminal.painter(sys.stdout)("error" if tally["error"] else "success", verdict)
    return f"Checked {counted(models, 'model')} in {counted(files, 'file')}: {painted}"
