"""`jit="auto"`: timing the user's own calls, to see whether XLA runs a graph faster."""

from __future__ import annotations

import threading
import time
from typing import Any

import tensorflow as tf

from mathflow.runtime.auto import compiling
from mathflow.runtime.traces import Trace

# A shape must come this often before it is worth compiling, and each side is timed this often.
_WARM_UP = 4
_TIMED_CALLS = 7


class Race:
    """Gives the calls of one shape to the graph and to XLA in turn, and then to the faster."""

    def __init__(self, graph: Trace) -> None:
        self.graph = graph
        self.winner: Trace | None = None
        self._warm_calls = 0
        self._seconds: dict[Trace, list[float]] = {}
        self._turn = threading.Lock()

    def __call__(self, inputs: list[Any], fast: bool = False) -> Any:
        # A tape would have XLA compile gradient ops too, which nothing here has judged.
        if not fast:
            return self.graph(inputs)
        if self.winner:
            return self.winner(inputs, fast)
        if not self._turn.acquire(blocking=False):
            return self.graph(inputs, fast)
        try:
            return self._timed_call(inputs) if self._seconds else self._warm_up(inputs)
        finally:
            self._turn.release()

    def _warm_up(self, inputs: list[Any]) -> Any:
        # Only calls that succeed count: XLA would clamp a constant index that these shapes refuse.
        result = self.graph(inputs, fast=True)
        if self._warm_calls < _WARM_UP:
            self._warm_calls += 1
        elif compiled := compiling.compiled(self.graph, inputs):
            self._seconds = {compiled: [], self.graph: []}
        else:
            self.winner = self.graph
        return result

    def _timed_call(self, inputs: list[Any]) -> Any:
        seconds = self._seconds
        candidate = min(seconds, key=lambda trace: len(seconds[trace]))
        _wait_for_devices()
        start = time.perf_counter()
        try:
            result = candidate(inputs, fast=True)
        except tf.errors.OpError:
            # Whether the data or XLA is at fault, the graph is the one to trust from now on.
            self.winner = self.graph
            raise
        _wait_for_devices()
        seconds[candidate].append(time.perf_counter() - start)
        if all(len(times) >= _TIMED_CALLS for times in seconds.values()):
            self.winner = min(seconds, key=lambda trace: min(seconds[trace]))
        return result


def _wait_for_devices() -> None:
    if any(device.device_type != "CPU" for device in tf.config.list_logical_devices()):
        tf.test.experimental.sync_devices()
