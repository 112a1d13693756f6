"""`mathflow emit`."""

from argparse import Namespace
from pathlib import Path

from mathflow.cli import output, status, targets
from mathflow.cli.entry_point import entry_point
from mathflow.cli.status import Failure
from mathflow.errors import SourceError
from mathflow.rewrite import generate


def execute(options: Namespace) -> int:
    if options.check and options.out is None:
        raise Failure("--check needs -o OUT, the module to compare with")
    target = targets.load(options.target)
    models = [target.only()[1]] if options.main else list(target.models.values())
    target.refuse_errors()
    try:
        generated = generate(*models)
    except SourceError as refusal:
        targets.show(refusal.diagnostics)
        raise Failure("stopped by 1 error", status.ERRORS) from None
    source = generated.source + (entry_point(models[0], generated) if options.main else "")
    if not options.check:
        output.write(source, options.out, target.files)
    elif problem := _compare(options.out, source):
        raise Failure(f"{options.out} {problem}; emit it again without --check", status.ERRORS)
    return status.CLEAN


def _compare(file: Path, source: str) -> str | None:
    try:
        # Line endings are not compared, since git changes them on Windows.
        committed = file.read_text(encoding="utf-8-sig", errors="replace")
    except FileNotFoundError:
        return "does not exist"
    except OSError as error:
        raise Failure(f"cannot read {file}: {error.strerror}") from None
    return None if committed == source else "is out of date"
