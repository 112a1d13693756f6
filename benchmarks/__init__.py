"""mathflow's speed beside that of its peers: `python -m benchmarks [NAME...]`."""

import math
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple


class Figure(NamedTuple):
    """A measurement and its peer's. `most` is the target: the highest ratio of one to the other."""

    name: str
    unit: str
    value: float
    peer: str
    peer_value: float
    most: float | None

    @property
    def ratio(self) -> float:
        return self.value / self.peer_value

    @property
    def missed(self) -> bool:
        return self.most is not None and self.ratio > self.most


def best_seconds(
    contenders: Mapping[str, Callable[[], object]], rounds: int, calls: int = 1
) -> dict[str, float]:
    """Take turns, and keep each contender's best time for a call, which is disturbed least."""
    best = dict.fromkeys(contenders, math.inf)
    for _ in range(rounds):
        for name, function in contenders.items():
            start = time.perf_counter()
            for _ in range(calls):
                function()
            best[name] = min(best[name], (time.perf_counter() - start) / calls)
    return best
