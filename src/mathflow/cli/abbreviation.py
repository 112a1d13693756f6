"""Shorter names for the sizes that come from attributes."""

import re
from collections import Counter
from collections.abc import Sequence

_DOTTED = re.compile(r"(?<![\w.\]])(?:[^\W\d]\w*\.)+(\w+)\b(?!\[)")


def abbreviated(texts: Sequence[str]) -> list[str]:
    """Write `width` for `self.config.width`, unless that could also mean another size."""
    dotted = {found[0]: found[1] for text in texts for found in _DOTTED.finditer(text)}
    plain = {word for text in texts for word in re.findall(r"\w+", _DOTTED.sub("", text))}
    meanings = Counter([*dotted.values(), *plain])
    return [_DOTTED.sub(lambda m: m[1] if meanings[m[1]] == 1 else m[0], text) for text in texts]
