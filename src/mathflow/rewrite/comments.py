"""The user's comments between statements. Those inside one stay in its concrete tree."""

import re
import tokenize
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import takewhile

from mathflow.check.syntax import names
from mathflow.compile.graph.nodes import Written

# These speak to a tool about the line as it was written, and may not hold for the generated one.
_DIRECTIVE = re.compile(r"#\s*(type:|noqa|fmt:|pyright:|pylint:|ruff:|pragma).*")


def above(written: Written) -> list[str]:
    """Return the lines just above a statement, with "" for a blank one."""
    node, source = written.node, written.source
    if source.line(node.lineno).encode()[: node.col_offset].strip():
        return []
    first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
    lines = (source.line(number) for number in range(first - 1, 0, -1))
    return _kept(reversed(list(takewhile(_holds_no_code, lines))))


def beside(written: Written) -> list[str]:
    """Return the comment after a simple statement."""
    node = written.node
    rest = written.source.line(node.end_lineno or 0).encode()[node.end_col_offset :].decode()
    return _kept(re.findall(r"^[\s;]*(#.*)", rest))


def inside(written: Written) -> list[str]:
    """Return the comments within a simple statement, or within the header of a compound one."""
    node, source = written.node, written.source
    body = getattr(node, "body", None)
    last = body[0].lineno - 1 if isinstance(body, list) else (node.end_lineno or 0) - 1
    rows = [f"{line}\n" for line in source.lines[node.lineno - 1 : last]]
    found = []
    if any("#" in row for row in rows):
        rows[0] = rows[0].encode()[node.col_offset :].decode()
        # The rows may stop inside brackets.
        with suppress(tokenize.TokenError):
            for token in tokenize.generate_tokens(partial(next, iter(rows), "")):
                if token.type == tokenize.NEWLINE:
                    break
                found += [token.string] * (token.type == tokenize.COMMENT)
    return _kept(found)


def in_headers(written: Written) -> list[str]:
    """Return the comments of a compound statement that are in none of its blocks."""
    node, source = written.node, written.source
    found = inside(written)
    end = next(names.blocks(node))[-1].end_lineno or 0
    for number in range(end + 1, _else_line(written)):
        found += re.findall(r"#.*", source.line(number))
    return _kept(found)


def _else_line(written: Written) -> int:
    """Return the line after a plain `else:`, or 0 if there is none."""
    first = next(iter(getattr(written.node, "orelse", ())), None)
    if first is None or first.col_offset == written.node.col_offset:
        return 0
    numbers = range(first.lineno - 1, 0, -1)
    return next(n for n in numbers if not _holds_no_code(written.source.line(n))) + 1


def below(function: Written) -> list[str]:
    """Return the comments that end a function's body."""
    node, source = function.node, function.source
    lines = (source.line(n) for n in range((node.end_lineno or 0) + 1, len(source.lines) + 1))
    inside = (line for line in takewhile(_holds_no_code, lines) if line.strip())
    return _kept(takewhile(lambda line: line.index("#") > node.col_offset, inside))


def _holds_no_code(line: str) -> bool:
    # The last line of a string can look like a comment.
    return line.lstrip()[:1] in ("", "#") and '"""' not in line and "'''" not in line


def _kept(lines: Iterable[str]) -> list[str]:
    pairs = ((line.strip(), _DIRECTIVE.sub("", line).strip()) for line in lines)
    return [kept.expandtabs(4) for line, kept in pairs if kept or not line]
