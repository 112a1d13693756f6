"""The names that Keras gives to layers that have none: `dense`, `dense_1` and so on."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

from mathflow.check.evaluator import Evaluator
from mathflow.check.state.store import Cell
from mathflow.check.state.values import External, Value
from mathflow.ops.values import Scalar, Unknown

# Keras numbers these along with objects that it makes for itself, such as ops of the same name.
_ALSO_KERASS_OWN = """
    functional add subtract multiply average maximum minimum concatenate dot reshape softmax
    identity string_lookup
"""
_COUNTER, _COUNTED = "the layers named ", "whether all layers were counted"
# The parts of Keras, and the libraries on top of it, that make layers.
_MAKERS = re.compile(
    r"tf\.keras\.(layers|applications|saving|load_model|model_from|clone|Model|Sequential|Input)"
    r"|keras_|tensorflow_|transformers"
)


@dataclass(frozen=True)
class Name:
    # A certain name, or else the best guess, which is only for showing.
    text: str
    certain: bool
    # What Keras appends a number to, if the name is automatic.
    stem: str | None = None

    @property
    def value(self) -> Value:
        return self.text if self.certain else Scalar("string")

    def may_be(self, text: str) -> bool:
        if self.certain:
            return text == self.text
        return self.stem is None or self.resembles(text)

    def resembles(self, text: str) -> bool:
        """Tell whether Keras, in some version and at some count, gives this layer that name."""
        stem = "input(_layer)?" if self.stem == "input_layer" else self.stem
        return stem is not None and re.fullmatch(rf"{stem}(_\d+)?", text) is not None


@lru_cache(1024)
def snake_case(title: str) -> str:
    words = re.sub(r"(.)([A-Z][a-z]+)", r"\1_\2", re.sub(r"\W", "", title))
    return re.sub(r"([a-z])([A-Z])", r"\1_\2", words).lower()


def _cell(ev: Evaluator, key: str, initial: Value) -> Cell:
    return ev.store.program_cell(key, lambda: initial)


def _counts(ev: Evaluator) -> bool:
    """Layers can be counted only when the program is followed from its start."""
    return ev.frames[0].scope.store is ev.store and ev.frames[0].function is None and not ev.traced


def name_for(ev: Evaluator, title: str, given: Value) -> Name:
    """Return the name of a new layer of this class, whose `name` argument is `given`."""
    stem = snake_case(title)
    if isinstance(given, str):
        return Name(given, True)
    if not _counts(ev):
        return Name(stem, False, stem if given is None else None)
    counter = _cell(ev, _COUNTER + stem, 0)
    count = counter.value if given is None else Unknown()
    if isinstance(given, Scalar):
        return Name(stem, False)
    ev.store.write(counter, count + 1 if isinstance(count, int) else Unknown())
    if not isinstance(count, int):
        return Name(stem, False, stem if given is None else None)
    certain = _cell(ev, _COUNTED, True).value is True and stem not in _ALSO_KERASS_OWN.split()
    return Name(f"{stem}_{count}" if count else stem, certain, stem)


def lose_count_of(ev: Evaluator, stem: str) -> None:
    if _counts(ev):
        ev.store.write(_cell(ev, _COUNTER + stem, 0), Unknown())


def unseen_call(ev: Evaluator, callee: Value) -> None:
    """Account for a call that is not followed, and so may make layers."""
    if _counts(ev) and (not isinstance(callee, External) or _MAKERS.match(callee.name)):
        counted = _cell(ev, _COUNTED, True)
        if counted.value is True:
            ev.store.write(counted, Unknown())


def restart(ev: Evaluator) -> None:
    if _counts(ev):
        for key, cell in ev.store.program.items():
            if key.startswith(_COUNTER):
                ev.store.write(cell, 0)
        ev.store.write(_cell(ev, _COUNTED, True), True)
