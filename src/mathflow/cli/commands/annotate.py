"""`mathflow annotate`."""

import sys
from argparse import Namespace

from mathflow import diagnostics
from mathflow.check.analysis import Analysis
from mathflow.cli import saving, status, targets
from mathflow.cli.discovery import discover
from mathflow.cli.terminal import Progress, counted
from mathflow.diagnostics import Diagnostic
from mathflow.rewrite.annotating.annotator import annotate, has_functions
from mathflow.rewrite.revision import Revision


def execute(options: Namespace) -> int:
    files, revision, unreadable = discover(options.paths), Revision("all"), list[Diagnostic]()

    def is_of_interest(analysis: Analysis) -> bool:
        unreadable.extend(each for each in analysis.diagnostics if each.code == diagnostics.SYNTAX)
        return has_functions(analysis)

    chosen = revision.survey(((file.path, file.named) for file in files), is_of_interest)
    with Progress(len(chosen)) as progress:
        changed = annotate(revision, chosen, progress.show)
    targets.show(unreadable)
    saving.finish(revision, as_diff=options.diff)
    if revision.drafts:
        functions = counted(sum(changed[path] for path in revision.drafts), "function")
        done = "Would annotate" if options.diff else "Annotated"
        summary = f"{done} {functions} in {counted(len(revision.drafts), 'file')}"
    else:
        why = "" if changed else ": found no missing tensor type that the code determines"
        summary = f"Nothing was annotated in {counted(len(files), 'file')}{why}"
    print(summary, file=sys.stderr if options.diff else sys.stdout)
    return status.BAD_INPUT if unreadable or revision.refused else status.CLEAN
