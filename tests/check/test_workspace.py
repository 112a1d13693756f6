"""The editor's workspace gives, after any edit, what a first check of the same files gives."""

import gc
import itertools
import os
import random

import pytest

from mathflow.check import locating
from mathflow.check.analysis import check_file
from mathflow.check.project import Project
from mathflow.check.syntax.source import Source
from mathflow.check.workspace import Cancelled, Workspace

HEADER = """\
import keras
import tensorflow as tf
import mathflow as mf
from mathflow import Float32
B, D = mf.dims("B D")
"""
# Each line of a file is one of its alternatives, and an edit picks another.
FILES = {
    "config": [
        ["WIDTH = 4", "WIDTH = 6", "WIDTH = (", "from train import ROWS as WIDTH"],
        ["SIZES = [2]", "SIZES = [2, 3]"],
        ["", "import keras; keras.config.set_floatx('float64')"],
    ],
    "net": [
        [HEADER + "import config"],
        ["", "\n", "# a comment"],
        ["shared = keras.layers.Dense(3)", "shared = keras.layers.Dense(5)"],
        ["def flip(x: Float32[B, 4]) -> Float32[4, B]:\n    return tf.transpose(x)"],
        ["@mf.model\ndef fold(x: Float32[B, D]):"],
        ["    return tf.reshape(x, [x.shape[0], config.WIDTH, -1])", "    return x @ x"],
        ["class Net:\n    def __init__(self, w):\n        self.w = w\n    @mf.model"],
        ["    def __call__(self, x: Float32[B, 4]) -> Float32[B, 2]:"],
        ["        return x @ self.w", "        y = x @ self.w\n        return y[:, :1]"],
        ["class Heads:\n    def __init__(self, count: int):\n        self.count = count"],
        ["    @mf.model\n    def __call__(self, x: Float32[B, D]):"],
        [
            "        return tf.reshape(x, [x.shape[0], self.count, -1])",
            "        return tf.reshape(x, [x.shape[0], config.WIDTH, -1])",
        ],
    ],
    "train": [
        [HEADER + "import config, net"],
        ["", "", "", "keras.config.set_floatx('float16')"],
        ["ROWS = 4", "ROWS = 5", "\nROWS = 4", "ROWS = 4 +"],
        ["x = tf.ones([2, ROWS])", "x = tf.ones([2, config.WIDTH])", "x = tf.ones(config.SIZES)"],
        ["", "", "", "config.WIDTH = 5", "config.SIZES.append(4)", "mf.model(net.flip)"],
        ["", "y = net.fold(x)", "y = net.flip(x)"],
        ["", "", "net.shared(x)", "net.shared(tf.ones([1, 7]))"],
        ["", "", "net.Net(tf.ones([4, 2]))(x)", "net.Net(tf.ones([5, 2]))(x)"],
        ["", "heads = net.Heads(2)(x)", "heads = net.Heads(3)(x)"],
        ["", "z = keras.ops.ones([2, 4]) + x", "def late():\n    return net.shared(x)"],
    ],
}


def verdict(analysis):
    types = [(typed.span, typed.text) for typed in analysis.spans.types]
    signatures = {name: model.signature for name, model in analysis.models.items()}
    return [d.render() for d in analysis.diagnostics], types, signatures


def after(polls):
    counter = itertools.count()
    return lambda: next(counter) >= polls


@pytest.mark.parametrize("seed", range(int(os.environ.get("MATHFLOW_EDIT_RUNS", "2"))))
def test_every_answer_after_random_edits_equals_a_cold_one(tmp_path, seed):
    chance, workspace = random.Random(seed), Workspace([tmp_path])
    lines = {name: [options[0] for options in file] for name, file in FILES.items()}
    paths = {name: tmp_path / f"{name}.py" for name in FILES}
    for name, path in paths.items():
        path.write_text("\n".join(lines[name]))
    answers = set()
    for edit in range(800):
        # A syntax error can last for many edits, so some seeds need more to show enough answers.
        if edit >= 80 and len(answers) > 4:
            break
        (name,) = chance.choices(list(FILES), weights=[1, 2, 9])
        index = chance.randrange(len(lines[name]))
        lines[name][index] = chance.choice(FILES[name][index])
        # The disk has the same text, for the cold check.
        paths[name].write_text(text := "\n".join(lines[name]))
        if chance.random() < 0.9:
            workspace.set_text(paths[name], text)
            if chance.random() < 0.2:
                workspace.changed_on_disk(paths[name])
        else:
            workspace.close(paths[name])
            workspace.changed_on_disk(paths[name])
        for path in [paths["train"], paths["net"]][: chance.choice([1, 1, 2])]:
            try:
                analysis = workspace.analyse(path, after(chance.choice([2, 6, *[10**6] * 12])))
            except Cancelled:
                continue
            assert verdict(analysis) == verdict(
                check_file(Project([tmp_path], reuses_proofs=True), path)
            )
            answers.add(tuple(verdict(analysis)[0]))
    assert len(answers) > 4


@pytest.fixture
def files(tmp_path):
    main, library = tmp_path / "main.py", tmp_path / "library.py"
    main.write_text(HEADER + "import library\nlibrary.f(tf.ones([2, 3]))\n")
    library.write_text(HEADER + "@mf.model\ndef f(x: Float32[B, 3]):\n    return x\n")
    return main, library


def test_an_unsaved_buffer_counts_for_the_files_that_import_it(files):
    (main, library), workspace = files, Workspace()
    assert not workspace.analyse(main).diagnostics
    assert (workspace.dependents(library), workspace.dependents(main)) == ([main], [])
    workspace.set_text(library, library.read_text().replace("B, 3", "B, 4"))
    assert [d.line for d in workspace.analyse(main).diagnostics] == [7]
    workspace.close(library)
    assert not workspace.analyse(main).diagnostics


def test_a_change_on_disk_is_seen_although_nobody_tells_of_it(files):
    (main, library), workspace = files, Workspace()
    assert not workspace.analyse(main).diagnostics
    library.write_text(library.read_text().replace("B, 3", "B, 30"))
    assert workspace.analyse(main).diagnostics


def test_a_new_file_concerns_those_that_could_not_import_it(files):
    (main, library), workspace = files, Workspace()
    text = library.read_text().replace("B, 3", "B, 4")
    library.unlink()
    assert not workspace.analyse(main).diagnostics
    library.write_text(text)
    workspace.changed_on_disk(library)
    assert workspace.dependents(library) == [main]
    assert workspace.analyse(main).diagnostics


def test_an_edit_keeps_the_proofs_of_imported_models_and_the_verdicts_of_other_files(files):
    (main, library), workspace = files, Workspace()
    text = main.read_text() + "@mf.model\ndef g(x: Float32[B, 3]):\n    return library.f(x)\n"
    text += "keras.losses.MeanSquaredError()(tf.ones([2, 3]), tf.ones([2, 3]))\n"
    workspace.set_text(main, text)
    first, other = workspace.analyse(main), workspace.analyse(library)
    workspace.set_text(main, "\n" + text)
    second = workspace.analyse(main)
    assert second.models["g"] is not first.models["g"]
    assert second.models["g"].callees == first.models["g"].callees != []
    assert workspace.analyse(library) is other


def test_saving_a_buffer_keeps_its_verdict(files):
    (main, _), workspace = files, Workspace()
    workspace.set_text(main, text := main.read_text() + "# edited\n")
    before = workspace.analyse(main)
    main.write_text(text)
    workspace.changed_on_disk(main)
    assert workspace.analyse(main) is before


def test_an_edit_in_a_cycle_of_imports_searches_no_file_again(tmp_path, monkeypatch):
    for number in range(20):
        (tmp_path / f"part{number}.py").write_text(f"import keras, part{(number + 1) % 20}\n")
    workspace, path, searched = Workspace(), tmp_path / "part0.py", []
    workspace.analyse(path)
    monkeypatch.setattr(locating, "module_file", lambda *place: searched.append(place))
    workspace.set_text(path, path.read_text() + "keras.ops.ones([2]) + keras.ops.ones([3])\n")
    assert workspace.analyse(path).diagnostics
    assert not searched


def test_an_edit_of_the_imports_changes_what_a_file_is_known_to_use(tmp_path):
    (tmp_path / "ones.py").write_text("from keras.ops import ones\n")
    (middle := tmp_path / "middle.py").write_text("")
    (main := tmp_path / "main.py").write_text("from middle import *\nones([2]) + ones([3])\n")
    workspace = Workspace()
    for text in ("", "from ones import ones\n", ""):
        workspace.set_text(middle, text)
        assert bool(workspace.analyse(main).diagnostics) == bool(text)


def test_a_notebook_s_buffer_is_its_cells(tmp_path):
    workspace, path = Workspace(), tmp_path / "unsaved.ipynb"
    workspace.set_text(path, {1: "import tensorflow as tf", 3: "\ntf.ones([2]) + tf.ones([3])"})
    assert [(d.cell, d.line) for d in workspace.analyse(path).diagnostics] == [(3, 2)]


def test_no_earlier_text_is_kept(files):
    (main, _), workspace = files, Workspace()
    for edit in range(20):
        workspace.set_text(main, main.read_text() + f"x = library.f(tf.ones([{edit}, 3]))")
        workspace.analyse(main)
    gc.collect()
    kept = [x for x in gc.get_objects() if type(x) is Source and x.path == str(main)]
    assert len(kept) == 1


def test_a_switch_is_traced_once_through_modules_that_import_one_another_many_ways(tmp_path):
    setter = "import keras\nkeras.config.set_floatx('float64')\n"
    for level in range(40):
        below = f"import a{level - 1}\nimport b{level - 1}\n" if level else setter
        for side in "ab":
            (tmp_path / f"{side}{level}.py").write_text(below)
    (main := tmp_path / "main.py").write_text("import keras, a39\nx = keras.ops.ones([2])\n")
    assigned = [t.text for t in Workspace().analyse(main).spans.types if t.is_assigned]
    assert assigned == ["Float64[2]"]
