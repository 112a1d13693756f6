"""Shorter forms of the counts that `explain` shows."""

from collections import Counter
from collections.abc import Sequence

from mathflow.shapes.size import Size


def abbreviated(counts: Sequence[Size]) -> list[Size]:
    """Write `width` for `self.config.width`, unless that could also mean another size.

    Sizes of one name become one, such as the `D` of each of two layers.
    """
    short = {symbol.name: _last_part(symbol.name) for count in counts for symbol in count.symbols}
    meanings = Counter(short.values())
    renamed = {
        name: Size.fresh(last if meanings[last] == 1 else name)
        for name, last in short.items()
        if name
    }
    return [c.substitute({s: renamed[s.name] for s in c.symbols if s.name}) for c in counts]


def _last_part(name: str) -> str:
    parts = name.split(".")
    return parts[-1] if all(part.isidentifier() for part in parts) else name
