"""Shorter names for the sizes that come from attributes."""

import re
from collections import Counter
from collections.abc import Sequence

from mathflow.shapes.size import Size

_DOTTED = re.compile(r"(?<![\w.\]])(?:[^\W\d]\w*\.)+(\w+)\b(?!\[)")


def abbreviated(texts: Sequence[str]) -> list[str]:
    """Do as `with_short_names` does, in the labels of a picture."""
    dotted = {found[0]: found[1] for text in texts for found in _DOTTED.finditer(text)}
    plain = {word for text in texts for word in re.findall(r"\w+", _DOTTED.sub("", text))}
    meanings = Counter([*dotted.values(), *plain])
    return [_DOTTED.sub(lambda m: m[1] if meanings[m[1]] == 1 else m[0], text) for text in texts]


def with_short_names(counts: Sequence[Size]) -> list[Size]:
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
