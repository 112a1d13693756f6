"""Diagnostics as a SARIF 2.1.0 log, which code-scanning services read."""

import json
import os
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from mathflow import diagnostics
from mathflow.diagnostics import Diagnostic, Severity
from mathflow.shapes.origin import Mention

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_ROOT = "%SRCROOT%"


def as_sarif(reported: Sequence[tuple[Diagnostic, Severity]]) -> str:
    codes = list(diagnostics.DESCRIPTIONS)
    rules = [
        {"id": code, "shortDescription": {"text": description}}
        for code, description in diagnostics.DESCRIPTIONS.items()
    ]
    run = {
        "tool": {"driver": {"name": "mathflow", "version": version("mathflow-tf"), "rules": rules}},
        "originalUriBaseIds": {_ROOT: {"uri": Path.cwd().as_uri().removesuffix("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "results": [
            {"ruleId": found.code, "ruleIndex": codes.index(found.code), "level": severity}
            | _result(found)
            for found, severity in reported
        ],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _result(found: Diagnostic) -> dict[str, object]:
    region = {
        "startLine": found.line,
        "startColumn": found.column + 1,
        "endLine": found.span.end_line,
        "endColumn": found.end_column + 1,
    }
    cell = "" if found.cell is None else f"cell {found.cell}, line {found.line}: "
    return {
        "message": {"text": "\n".join([cell + found.message, *found.details])},
        "locations": [_location(found.file, found.cell, region)],
        "relatedLocations": [_related(*numbered) for numbered in enumerate(found.related)],
    }


def _related(number: int, mention: Mention) -> dict[str, object]:
    span = mention.span
    place = _location(span.file, mention.cell, {"startLine": span.line, "endLine": span.end_line})
    text = mention.text if mention.cell is None else str(mention)
    return {"id": number, "message": {"text": text}, **place}


def _location(file: str, cell: int | None, region: dict[str, int]) -> dict[str, object]:
    path, root = Path(os.path.abspath(file)), Path.cwd()
    artifact = {"uri": path.as_uri()}
    if path.is_relative_to(root):
        relative = os.fsencode(path.relative_to(root).as_posix())
        artifact = {"uri": quote(relative), "uriBaseId": _ROOT}
    # A region counts the lines of the file, which in a notebook are those of its JSON.
    within = {"region": region} if cell is None else {}
    return {"physicalLocation": {"artifactLocation": artifact, **within}}
