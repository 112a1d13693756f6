"""`mathflow check --fix`, up to the check of what remains."""

from argparse import Namespace
from collections.abc import Sequence
from typing import NamedTuple

from mathflow.check.analysis import Analysis
from mathflow.cli import saving
from mathflow.cli.baseline import Baseline
from mathflow.cli.discovery import Found
from mathflow.cli.terminal import counted
from mathflow.diagnostics import Diagnostic
from mathflow.rewrite.fixing import fix_file, may_be_fixable
from mathflow.rewrite.revision import Revision


class Fixed(NamedTuple):
    summary: str
    # A file that has a fix could not be changed.
    has_failed: bool


def fix(files: Sequence[Found], options: Namespace, baseline: Baseline | None) -> Fixed:
    def shown(analysis: Analysis) -> list[Diagnostic]:
        found, source = analysis.diagnostics, analysis.source
        return baseline.new_among(found, source) if baseline and source else found

    fixes, changed, has_failed = 0, 0, False
    scopes = [options.scope or file.settings.scope for file in files]
    for scope in dict.fromkeys(scopes):
        revision = Revision(scope)
        paths = ((f.path, f.named) for f, its in zip(files, scopes, strict=True) if its == scope)
        pending = revision.survey(paths, may_be_fixable)
        while pending:
            path = pending.pop(0)
            if fix_file(revision, path, shown):
                # The mistake may have hidden others in the files that import this one.
                pending += [file for file in revision.importers(path) if file not in pending]
        saving.finish(revision, as_diff=options.diff)
        fixes += sum(len(draft.rounds) for draft in revision.drafts.values())
        changed += len(revision.drafts)
        has_failed |= bool(revision.refused)
    if not fixes:
        return Fixed("Nothing was fixed", has_failed)
    done = "Would fix" if options.diff else "Fixed"
    return Fixed(f"{done} {counted(fixes, 'mistake')} in {counted(changed, 'file')}", has_failed)
