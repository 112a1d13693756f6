"""The command on code with no model: its scope, its summary and its exit status."""

import pytest

from tests.cli.samples import GOOD, write

TF = "import tensorflow as tf\n"
WRONG = TF + "tf.ones([2, 3]) @ tf.ones([2, 3])\n"


@pytest.mark.parametrize(
    ("setting", "flags", "status"),
    [
        ("", [], 1),
        ("", ["--scope", "models"], 0),
        ('scope = "models"', [], 0),
        ('scope = "models"', ["--scope", "all"], 1),
        ('scope = "model"', [], 2),
        ('scope = ["all"]', [], 2),
    ],
)
def test_scope(mathflow, setting, flags, status):
    write("app.py", WRONG), write("pyproject.toml", f"[tool.mathflow]\n{setting}\n")
    assert mathflow("check", ".", *flags).status == status


def test_each_path_has_its_own_scope(mathflow):
    write("old/app.py", WRONG), write("old/pyproject.toml", '[tool.mathflow]\nscope = "models"\n')
    write("new/app.py", WRONG)
    found = mathflow("check", "old", "new", "--format", "json").records
    assert [record["file"] for record in found] == ["new/app.py"]


def test_a_warning_on_plain_code_fails_no_check(mathflow):
    write("app.py", TF + "tf.nn.softmax(tf.ones([5, 1]))\n")
    outcome = mathflow("check", ".", "--strict", "--format", "json")
    assert (outcome.status, [record["severity"] for record in outcome.records]) == (0, ["warning"])


@pytest.mark.parametrize(
    ("texts", "flags", "summary"),
    [
        ([], [], "Nothing was checked in 0 files: found no .py"),
        (["x = 1"], [], "Nothing was checked in 1 file: found no use of TensorFlow or Keras"),
        ([TF], [], "Nothing was checked in 1 file: found no operation whose shapes are known"),
        ([WRONG], ["--scope", "models"], "Nothing was checked in 1 file: found no model"),
        ([TF + "-tf.ones([2])", "x = 1"], [], "Checked 2 operations in 1 of 2 files: no errors"),
        ([GOOD, TF + "tf.ones([2])"], [], "Checked 1 model and 1 operation in 2 files: no errors"),
        ([TF + "y = tf.raw_ops.Relu(features=tf.ones([2]))"], [], "Shapes were lost at 1 place"),
    ],
)
def test_the_summary_says_what_was_checked(mathflow, texts, flags, summary):
    for number, text in enumerate(texts):
        write(f"m{number}.py", text)
    status, out, _ = mathflow("check", ".", *flags)
    assert status == 0 and out.startswith(summary)


def test_the_summary_counts_what_was_left_unread(mathflow, monkeypatch):
    monkeypatch.setattr("mathflow.limits.PLAIN_STEPS", 50)
    write("app.py", TF + "def main():\n    x = tf.ones([2])\n" + "    x = -x\n" * 200)
    status, out, _ = mathflow("check", ".")
    assert status == 0 and "1 statement or function could not be read to the end" in out
