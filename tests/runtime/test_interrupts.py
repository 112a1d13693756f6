"""Ctrl-C at any line of a call leaves the thread, and the model, as they were."""

import gc
import sys

import pytest
import tensorflow as tf

import mathflow as mf
from mathflow import Float32
from mathflow.runtime import direct
from tests.runtime.saved import values

N = mf.Dim("N")
# The generators by which TensorFlow enters a graph.
SWITCHES = ("_mode", "get_controller")


def body(x: Float32[N], trace_number: int):
    return x * 2


def interrupted(call, at, watches):
    """Raise at the first visit to a line, or return the lines in the order of their visits."""
    lines = {}

    def on_line(frame, event, _):
        place = frame.f_code, frame.f_lineno, frame.f_back.f_code, event
        lines[place] = None
        if place == at:
            raise KeyboardInterrupt
        return on_line

    before = sys.gettrace()
    sys.settrace(lambda frame, *_: on_line if watches(frame.f_code) else None)
    try:
        call()
    except KeyboardInterrupt as interrupt:
        # A prompt keeps the traceback, and with it the generators that were cut short.
        return interrupt
    finally:
        sys.settrace(before)
    return list(lines)


def is_healthy(model):
    x = tf.constant([1.0])
    if not direct.is_open() or tf.inside_function():
        return False
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = model(x, -1)
    return values(tape.gradient(y, x)) == [2]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_while_tensorflow_switches_modes():
    model, x = mf.model(body), tf.ones([1])
    model(x, -1)

    def watches(code):
        return code.co_name in SWITCHES

    places = interrupted(lambda: model(x, -2), None, watches)
    assert len(places) > 10
    for number, place in enumerate(places):
        kept = interrupted(lambda number=number: model(x, number), place, watches)
        assert is_healthy(model), place
        del kept
        gc.collect(1)
        assert is_healthy(model), place
