"""The comments that silence a diagnostic, read as mypy reads them."""

from __future__ import annotations

import io
import re
import tokenize
from dataclasses import dataclass, field

from mathflow.shapes.origin import Span

# One part of a comment such as `# type: ignore[a, b]  # why`. mypy refuses any other
# text before the next `#`.
_IGNORE = re.compile(r"#\s*(type|mypy):\s*ignore\s*(?:\[([^\]#]*)\]\s*)?(?=#|$)", re.MULTILINE)
# A line such as `# mypy: ignore-errors, disable-error-code="a, b"`, and each option on it.
_CONFIGURATION = re.compile(r"^# mypy: (.*)", re.MULTILINE)
_OPTION = re.compile(r'([\w-]+)\s*(?:=\s*("[^"]*"|[^,]*))?')
_NOT_CODE = (tokenize.COMMENT, tokenize.NL)
# Stands for every code, in a comment that names none.
_ALL = "*"


@dataclass(slots=True)
class Ignores:
    by_line: dict[int, set[str]] = field(default_factory=dict)
    in_whole_file: set[str] = field(default_factory=set)

    @staticmethod
    def read(text: str) -> Ignores:
        """Read the comments of a text that is known to parse."""
        ignores = Ignores(in_whole_file=_disabled_codes(text))
        if not _IGNORE.search(text):
            return ignores
        before_code = True
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            before_code &= token.type in _NOT_CODE
            if token.type == tokenize.COMMENT and (codes := _ignored_codes(token.string)):
                ignores.by_line[token.start[0]] = codes
                if before_code:
                    ignores.in_whole_file.add(_ALL)
        return ignores

    def cover_lines(self, span: Span, code: str) -> bool:
        lines = range(span.line, span.end_line + 1) if self.by_line else ()
        return any(not {_ALL, code}.isdisjoint(self.by_line.get(line, ())) for line in lines)

    def cover_file(self, code: str) -> bool:
        return not {_ALL, code}.isdisjoint(self.in_whole_file)


def _ignored_codes(comment: str) -> set[str]:
    # Of several `type:` parts only the first counts, and so too of `mypy:` parts.
    lists = dict(reversed(_IGNORE.findall(comment))).values()
    return {code.removeprefix("mypy:") for listed in lists for code in _codes(listed) or [_ALL]}


def _disabled_codes(text: str) -> set[str]:
    disabled: set[str] = set()
    for name, value in _OPTION.findall(",".join(_CONFIGURATION.findall(text))):
        match name.replace("_", "-"):
            case "ignore-errors" if value.strip('" ').lower() in ("", "true", "yes", "on", "1"):
                disabled.add(_ALL)
            case "disable-error-code":
                disabled.update(_codes(value.strip('" ')))
            case "enable-error-code":
                disabled.difference_update(_codes(value.strip('" ')))
    return disabled


def _codes(listed: str) -> list[str]:
    return [code.strip() for code in listed.split(",") if code.strip()]
