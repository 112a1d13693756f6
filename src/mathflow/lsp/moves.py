"""Where the places of a text have gone, after edits that are known only by their result."""

from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq

# Matching lines takes quadratic time at worst, so a longer changed stretch is not searched.
_MOST_LINES_MATCHED = 2_000


class Moves:
    def __init__(self, old: list[str], new: list[str]) -> None:
        self._old, self._new = old, new
        # For each old line, the new lines that it may have become.
        self._candidates: dict[int, range] = {}
        # A block that is indented anew keeps its lines.
        before, after = ([line.strip() for line in lines] for lines in (old, new))
        head = _shared(before, after)
        tail = _shared(before[head:][::-1], after[head:][::-1])
        self._pair(range(head), range(head))
        self._pair(range(len(old) - tail, len(old)), range(len(new) - tail, len(new)))
        before, after = before[head : len(old) - tail], after[head : len(new) - tail]
        if len(before) + len(after) <= _MOST_LINES_MATCHED:
            for _, i, j, k, m in SequenceMatcher(None, before, after).get_opcodes():
                self._pair(range(head + i, head + j), range(head + k, head + m))

    def _pair(self, old: range, new: range) -> None:
        for index, line in enumerate(old):
            self._candidates[line] = new[index : index + 1] if len(old) == len(new) else new

    def of(self, line: int, column: int) -> tuple[int, int] | None:
        """Return the new line and column of a place, unless the text around it is gone."""
        old = self._old[line]
        left, right = old[:column].lstrip(), old[column:]
        for number in self._candidates.get(line, ()):
            new = self._new[number]
            indent = len(new) - len(new.lstrip())
            if new.startswith(left, indent) and not _continues_a_name(new, indent + len(left)):
                return number, indent + len(left)
        for number in self._candidates.get(line, ()):
            new = self._new[number]
            # A place at the end of a line has only the start of that line to go by.
            if new.endswith(right) and (right.strip() or new.split("(")[0] == old.split("(")[0]):
                return number, len(new) - len(right)
        return None


def _shared(first: list[str], second: list[str]) -> int:
    return sum(takewhile(bool, map(eq, first, second)))


def _continues_a_name(line: str, column: int) -> bool:
    return 0 < column < len(line) and f"_{line[column - 1 : column + 1]}".isidentifier()
