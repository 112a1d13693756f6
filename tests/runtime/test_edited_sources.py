"""Source that has changed since it was imported, or that was never in a file."""

import importlib

import pytest
import tensorflow as tf

import mathflow as mf
from tests.runtime import saved
from tests.runtime.saved import values

folder = saved.folder

EDITED = """
    import helpers
    def near(x):
        return x * 2
    @mf.model
    def f(x: Float32[B]):
        return helpers.far(near(x)) + 1
"""


@pytest.mark.parametrize("edit", ["number", "operator", "moved", "broken", "deleted"])
def test_a_file_edited_after_import_never_makes_other_code_run(folder, edit):
    folder.save("def far(x):\n    return x * 10", "helpers")
    net = folder.load(EDITED)
    for path in (folder.path(), folder.path("helpers")):
        text = path.read_text()
        edits = {"number": text.replace("* ", "* 7"), "operator": text.replace("* ", " - ")}
        path.write_text({**edits, "moved": "\n\n" + text}.get(edit, "def ("))
        if edit == "deleted":
            path.unlink()
    assert values(net.f([1.0])) == [21.0]


def test_an_edited_default_is_not_taken_up(folder):
    folder.save("def far(x, scale=10):\n    return x * scale", "helpers")
    net = folder.load(EDITED)
    folder.save("def far(x, scale=777):\n    return x * scale", "helpers")
    assert values(net.f([1.0])) == [21.0]


def test_an_edit_that_pytest_could_hide(folder):
    text = (
        "def make():\n @mf.model\n def f(x, y):\n  assert x is not None\n  return x - y\n return f"
    )
    folder.save(text, "test_rewritten")
    pytest.register_assert_rewrite("test_rewritten")
    net = importlib.import_module("test_rewritten")
    assert "@pytest_ar" in vars(net)
    folder.save(text.replace("x - y", "y - x") + "\n\n", "test_rewritten")
    with pytest.raises(mf.SourceError, match="has changed"):
        net.make()(tf.ones([]), tf.zeros([]))


def test_an_edit_before_decorating_is_refused(folder):
    text = "def make():\n    return mf.model(lambda x: x + 1)"
    net = folder.load(text)
    folder.save(text.replace("+ 1", "+ 22"))
    with pytest.raises(mf.SourceError, match=r"(?s)has changed since it was imported.*reload"):
        net.make().check()


def test_a_reloaded_module_runs_its_new_code(folder):
    folder.save("def far(x):\n    return x * 10", "helpers")
    net = folder.load(EDITED)
    assert values(net.f([1.0])) == [21.0]
    folder.save(EDITED.replace("* 2", "* 300"))
    assert values(importlib.reload(net).f([1.0])) == [3001.0]
    assert net.f.signature.endswith("-> Float32[B]")


def test_no_source_says_why_and_what_to_do():
    namespace = {"mf": mf}
    exec("@mf.model\ndef f(x):\n    return x", namespace)
    with pytest.raises(mf.SourceError, match=r"(?s)`f`.*no source.*<string>.*in a file") as raised:
        namespace["f"](1.0)
    assert [found.code for found in raised.value.diagnostics] == ["tensor-unsupported"]
    with pytest.raises(mf.SourceError, match="written in Python"):
        mf.model(len)
