"""`mathflow check`."""

from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from mathflow import collector
from mathflow.check.analysis import check_file
from mathflow.check.project import Project
from mathflow.check.syntax.source import Unreadable
from mathflow.cli import status, workers
from mathflow.cli.baseline import Baseline
from mathflow.cli.discovery import Found, discover
from mathflow.cli.formats import FORMATS
from mathflow.cli.summary import Summary
from mathflow.cli.terminal import Progress

if TYPE_CHECKING:
    from mathflow.cli.fixing import Fixed


def execute(options: Namespace) -> int:
    if options.update_baseline and options.baseline is None:
        raise status.Failure("--update-baseline needs --baseline FILE, the file to write")
    if options.diff and (not options.fix or options.format != "text" or options.update_baseline):
        raise status.Failure(
            "--diff needs --fix, and goes with neither --format nor --update-baseline"
        )
    check, files = _Check(options), discover(options.paths)
    if options.fix:
        check.fix(files)
    # The baseline that is to be written must be this process's own.
    each = map if options.update_baseline else workers.each
    total = Summary()
    with Progress(len(files)) as progress:
        for done, summary in enumerate(each(check.file, files), 1):
            total.add(summary)
            for diagnostic, severity in summary.reported:
                if options.format in FORMATS and not options.diff:
                    progress.print(FORMATS[options.format](diagnostic, severity))
            progress.show(done)
    return check.finish(total)


class _Check:
    """One run of the command over its files."""

    def __init__(self, options: Namespace) -> None:
        self._options = options
        # One for each scope, as the folders that are named may have different settings.
        self._projects: dict[str, Project] = {}
        self._baseline = None
        if options.baseline:
            self._baseline = Baseline(options.baseline, may_be_missing=options.update_baseline)
        self._fixed: Fixed | None = None

    def fix(self, files: list[Found]) -> None:
        # Only this option pays for importing libcst.
        from mathflow.cli.fixing import fix

        self._fixed = fix(files, self._options, self._baseline)

    def file(self, file: Found) -> Summary:
        scope = self._options.scope or file.settings.scope
        if scope not in self._projects:
            self._projects[scope] = Project(scope=scope, reuses_proofs=True)
        with collector.held_off():
            summary = self._in_project(self._projects[scope], file)
            self._projects[scope].release()
        return summary

    def _in_project(self, project: Project, file: Found) -> Summary:
        options = self._options
        analysis = check_file(project, file.path, always_parse=file.named)
        found = analysis.diagnostics
        if self._baseline:
            # That a file cannot be opened is never excused.
            with suppress(Unreadable):
                source = project.load(file.path).source
                if options.update_baseline:
                    self._baseline.accept(found, source)
                found = self._baseline.new_among(found, source)
        strict = file.settings.strict if options.strict is None else options.strict
        # The file may have been read first through an import, under another path.
        renamed = (replace(d, span=d.span._replace(file=str(file.path))) for d in found)
        reported = [(diagnostic, diagnostic.severity_under(strict)) for diagnostic in renamed]
        return Summary.of(analysis, reported, project.scope)

    def finish(self, summary: Summary) -> int:
        if self._baseline and self._options.update_baseline:
            self._baseline.save()
        if self._options.format == "text":
            lines = [self._fixed.summary] if self._fixed else []
            # A patch has standard output to itself.
            stream = sys.stderr if self._options.diff else sys.stdout
            print(*lines, summary.text(), sep="\n", file=stream)
        elif self._options.format == "sarif":
            from mathflow.cli.sarif import as_sarif

            print(as_sarif(summary.reported))
        has_failed = self._fixed and self._fixed.has_failed
        return status.BAD_INPUT if has_failed else summary.exit_status
