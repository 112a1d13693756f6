"""The catalogue against the installed TensorFlow. `python tools/make_catalogue.py` rewrites it."""

import json

import pytest
import tensorflow as tf

from mathflow import ops
from mathflow.ops import catalogue
from mathflow.ops.values import Unknown
from mathflow.shapes import dtypes
from tests.ops.oracle import real_function
from tools import make_catalogue

RECORDED = json.loads(make_catalogue.TARGET.read_text())
EVERYDAY_DTYPES = {"float32", "float64", "int32", "int64"}


@pytest.fixture(scope="module")
def installed():
    return make_catalogue.build()


def test_it_is_what_the_script_writes(installed):
    if installed["about"] != RECORDED["about"]:
        pytest.skip(f"it was recorded from {RECORDED['about']}")
    for title, entries in installed.items():
        assert RECORDED[title] == entries


def test_it_has_the_parameters_of_each_op_that_has_a_rule(installed):
    """Another version may have fewer parameters, but not other names, places or defaults."""
    ruled = [rule.name for rule in ops.all_rules().values() if rule.own_signature is None]
    differing = {}
    for name in ruled:
        actual = installed["functions"].get(installed["aliases"].get(name, name))
        if actual is None:
            continue
        recorded = iter(RECORDED["functions"][name])
        if not all(parameter in recorded for parameter in actual):
            differing[name] = actual
    assert differing == {}


def test_it_refuses_no_everyday_dtype_that_the_registry_allows(installed):
    refused = {
        f"{op}.{attribute}"
        for op, attributes in RECORDED["ops"].items()
        for attribute, allowed in attributes.items()
        if EVERYDAY_DTYPES.difference(allowed.split()).intersection(
            installed["ops"].get(op, {}).get(attribute, "").split()
        )
    }
    assert refused == set()


def test_aliases_are_one_function():
    assert catalogue.canonical("tf.linalg.matmul") == "tf.matmul"
    assert tf.linalg.matmul is tf.matmul
    assert "tf.linalg.matmul" in catalogue.aliases("tf.matmul")


def test_defaults_are_read_back():
    assert catalogue.signature("tf.argmax").parameters["output_type"].default == dtypes.INT64
    unconnected = catalogue.signature("tf.gradients").parameters["unconnected_gradients"]
    assert unconnected.default == Unknown()
    assert catalogue.signature("tf.no_such_op") is None


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("tf.image.ResizeMethod.BICUBIC", "bicubic"),
        ("tf.image.ResizeMethod.NEAREST_NEIGHBOR", "nearest"),
        ("tf.keras.losses.Reduction.NONE", "none"),
        ("tf.half", "float16"),
        ("tf.dtypes.double", "float64"),
        ("tf.float32", "float32"),
    ],
)
def test_constants(name, value):
    assert catalogue.constant(name) == value == real_function(name)


@pytest.mark.parametrize("name", ["tf.matmul", "tf.newaxis", "tf.image.ResizeMethod.FINEST"])
def test_other_names_are_not_constants(name):
    assert catalogue.constant(name) is None
