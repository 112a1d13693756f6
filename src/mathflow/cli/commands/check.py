"""`mathflow check`."""

from argparse import Namespace
from contextlib import suppress
from dataclasses import replace

from mathflow.check.analysis import check_file
from mathflow.check.project import Project
from mathflow.check.syntax.source import Unreadable
from mathflow.cli import status
from mathflow.cli.baseline import Baseline
from mathflow.cli.discovery import Found, discover
from mathflow.cli.formats import FORMATS
from mathflow.cli.summary import Summary
from mathflow.cli.terminal import Progress
from mathflow.diagnostics import Diagnostic, Severity


def execute(options: Namespace) -> int:
    if options.update_baseline and options.baseline is None:
        raise status.Failure("--update-baseline needs --baseline FILE, the file to write")
    check, files = _Check(options), discover(options.paths)
    with Progress(len(files)) as progress:
        for done, file in enumerate(files):
            progress.show(done)
            for diagnostic, severity in check.file(file):
                if options.format in FORMATS:
                    progress.print(FORMATS[options.format](diagnostic, severity))
    return check.finish()


class _Check:
    """One run of the command over its files."""

    def __init__(self, options: Namespace) -> None:
        self._options = options
        # One for each scope, as the folders that are named may have different settings.
        self._projects: dict[str, Project] = {}
        self._summary = Summary()
        self._baseline = None
        if options.baseline:
            self._baseline = Baseline(options.baseline, may_be_missing=options.update_baseline)

    def file(self, file: Found) -> list[tuple[Diagnostic, Severity]]:
        """Check a file, and return what is to be reported of it."""
        options = self._options
        scope = options.scope or file.settings.scope
        if scope not in self._projects:
            self._projects[scope] = Project(scope=scope)
        project = self._projects[scope]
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
        self._summary.add(analysis, reported, scope)
        return reported

    def finish(self) -> int:
        if self._baseline and self._options.update_baseline:
            self._baseline.save()
        if self._options.format == "text":
            print(self._summary.text())
        elif self._options.format == "sarif":
            from mathflow.cli.sarif import as_sarif

            print(as_sarif(self._summary.reported))
        return self._summary.exit_status
