"""Laying out one logical line: double quotes, and breaks inside brackets where it is too long."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

WIDTH = 88
INDENT = "    "
_TOKEN = re.compile(
    r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[(\[{}\])]|, |[^'"(\[{}\]),]+|.""",
    re.DOTALL,
)
_NUMBER = re.compile(r"[-+.\de]+|True|False")


@dataclass
class _Group:
    """A pair of brackets, and the comma-separated items between them."""

    opener: str
    closer: str = ""
    items: list[list[str | _Group]] = field(default_factory=lambda: [[]])
    text: str = ""


def _flat(parts: list[str | _Group]) -> str:
    return "".join([part if isinstance(part, str) else part.text for part in parts])


def _parse(line: str) -> list[str | _Group]:
    stack = [_Group("")]
    for token in _TOKEN.findall(line):
        top = stack[-1]
        if token in ("(", "[", "{"):
            stack.append(_Group(token))
        elif token in (")", "]", "}"):
            top.closer = token
            top.text = top.opener + ", ".join(map(_flat, top.items)) + token
            stack.pop()
            stack[-1].items[-1].append(top)
        elif token == ", " and len(stack) > 1 and not _in_lambda_parameters(top.items[-1]):
            top.items.append([])
        else:
            plain = token[0] == token[-1] == "'" and '"' not in token and "\\" not in token
            top.items[-1].append(f'"{token[1:-1]}"' if plain else token)
    return stack[0].items[0]


def _in_lambda_parameters(item: list[str | _Group]) -> bool:
    code = "".join([part for part in item if isinstance(part, str) and part[-1] not in "'\""])
    return "lambda " in code and bool(re.search(r"\blambda [^:]*$", code))


def lay_out(line: str, indent: str) -> list[str]:
    # Newer Pythons nest quotes in f-strings in ways that this reader does not follow.
    if re.search(r"""\bf['"]""", line):
        return [indent + line]
    return _lines(_parse(line), indent, "")


def _lines(parts: list[str | _Group], indent: str, tail: str, bracketed: bool = False) -> list[str]:
    text = _flat(parts) + tail
    if len(indent) + len(text) <= WIDTH:
        return [indent + text]
    if bracketed and len(pieces := _at_operators(parts)) > 1:
        lines = [_lines(piece, indent, tail * (piece is pieces[-1]), True) for piece in pieces]
        return [line for piece in lines for line in piece]
    groups = [i for i, part in enumerate(parts) if isinstance(part, _Group) and len(part.text) > 2]
    if not bracketed and (wrapped := _wrapped_value(parts)):
        return _lines(wrapped, indent, tail)
    if not groups:
        return [indent + text]
    at = max(groups, key=lambda index: len(_flat(parts[index : index + 1])))
    group = parts[at]
    assert isinstance(group, _Group)
    inside = _inside(group, indent + INDENT)
    return [
        indent + _flat(parts[:at]) + group.opener,
        *inside,
        indent + group.closer + _flat(parts[at + 1 :]) + tail,
    ]


def _wrapped_value(parts: list[str | _Group]) -> list[str | _Group] | None:
    """Put brackets round a long right-hand side that is a sum, so that it can be broken."""
    head = re.match(r"return |[\w, ]+ = ", _flat(parts))
    if not head or not all(isinstance(part, str) for part in _take(parts, head.end())[0]):
        return None
    value = _take(parts, head.end())[1]
    is_chained = any(isinstance(part, str) and " = " in part for part in value)
    if is_chained or len(_at_operators(value)) == 1:
        return None
    return [head[0], _Group("(", ")", [value], f"({_flat(value)})")]


def _take(parts: list[str | _Group], count: int) -> tuple[list[str | _Group], list[str | _Group]]:
    for index, part in enumerate(parts):
        if isinstance(part, str) and count <= len(part):
            return [*parts[:index], part[:count]], [part[count:], *parts[index + 1 :]]
        count -= len(part if isinstance(part, str) else part.text)
    return parts, []


def _at_operators(parts: list[str | _Group]) -> list[list[str | _Group]]:
    """Split before each operator of the loosest kind that is present."""
    merged: list[str | _Group] = []
    for part in parts:
        code = isinstance(part, str) and not part.endswith(("'", '"'))
        if (
            code
            and merged
            and isinstance(last := merged[-1], str)
            and not last.endswith(("'", '"'))
        ):
            merged[-1] = last + str(part)
        else:
            merged.append(part)
    for pattern in (" if | else | for ", " or ", " and ", r" \+ | - ", r" \* | / "):
        pieces: list[list[str | _Group]] = [[]]
        for part in merged:
            if not isinstance(part, str) or part.endswith(("'", '"')):
                pieces[-1].append(part)
                continue
            first, *others = re.split(f"(?={pattern})", part)
            pieces[-1].append(first)
            pieces += [[other[1:]] for other in others]
        if len(pieces) > 1:
            return pieces
    return [parts]


def _inside(group: _Group, indent: str) -> list[str]:
    texts = [_flat(item) for item in group.items]
    if len(indent) + len(whole := ", ".join(texts)) <= WIDTH:
        return [indent + whole]
    # A comma of a lambda or a comprehension separates no items, so none is added after them.
    lists = len(texts) > 1 and not any("lambda" in text or " for " in text for text in texts)
    if lists and all(_NUMBER.fullmatch(text) for text in texts):
        step = max((WIDTH - len(indent)) // (max(map(len, texts)) + 2), 1)
        return [f"{indent}{', '.join(texts[i : i + step])}," for i in range(0, len(texts), step)]
    return [
        line
        for item in group.items
        for line in _lines(
            item, indent, "," * (lists or item is not group.items[-1]), bracketed=True
        )
    ]
