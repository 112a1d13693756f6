from pathlib import Path

import pytest

from mathflow.cli import main
from tests.lsp.editor import MODEL, SCRIPT

pytestmark = pytest.mark.asyncio(loop_scope="session")

LAYERS = [
    "layers.Flatten(),«→ (None, 784)»",
    'layers.Dense(128, activation="relu"),«→ (None, 128)»',
    'layers.Dense(10, activation="softmax"),«→ (None, 10)»',
]
STATEMENTS = """\
import keras
import tensorflow as tf

def first(batch):
    return batch[0]

rows = tf.data.Dataset.from_tensor_slices(tf.zeros([4, 3])).batch(2)
for batch in rows:
    row: tf.Tensor = first(batch)
count, _ = 3, tf.zeros([1])
lost = tf.raw_ops.Abs(x=row)
model = keras.Sequential([keras.Input([3])])
model.add(keras.layers.Dense(5))  # wide
"""


async def test_hints_follow_assignments_and_layers(editor, tmp_path):
    uri = editor.open(tmp_path / "train.py", SCRIPT)
    loaded, scaled, *layers = await editor.hinted(uri)
    assert loaded.startswith("x_train«: UInt8[600, 28, 28]», y_train«: UInt8[600]» = ")
    assert scaled.startswith("x_train«: Float32[600, 28, 28]» = ")
    assert layers == LAYERS
    assert await editor.hinted(uri, editor.range_of(uri, "layers.Flatten(),\n")) == LAYERS[:1]


async def test_hints_on_other_statements(editor, tmp_path):
    assert await editor.hinted(editor.open(tmp_path / "rows.py", STATEMENTS)) == [
        "return batch[0]«→ Float32[3]»",
        "rows«: Dataset[Float32[2, 3]]» = tf.data.Dataset.from_tensor_slices(tf.zeros([4, 3]))"
        ".batch(2)",
        "for batch«: Float32[2, 3]» in rows:",
        "row: tf.Tensor«: Float32[3]» = first(batch)",
        "model.add(keras.layers.Dense(5))«→ (None, 5)»  # wide",
    ]


async def test_a_hint_is_brief_where_calls_differ_and_hover_has_them_all(editor, tmp_path):
    calls = "".join(f"first(tf.zeros([2, 28, 28, {width}]))\n" for width in (5, 6))
    uri = editor.open(tmp_path / "rows.py", STATEMENTS + calls)
    assert (await editor.hinted(uri))[0] == "return batch[0]«→ Float32[3] | ...»"
    assert "| Float32[28, 28, 5] | Float32[28, 28, 6]" in await editor.hover(uri, "first")


async def test_hints_in_a_model_have_its_names_and_its_literals(editor, tmp_path):
    text = MODEL.replace("return y @ [[1.0], [2.0]]", "w = [[1.0], [2.0]]\n    return y @ w")
    assert await editor.hinted(editor.open(tmp_path / "net.py", text)) == [
        "y«: Float32[B, D//2, 2]» = tf.reshape(x, [x.shape[0], -1, 2])",
        "w«: Float32[2, 1]» = [[1.0], [2.0]]",
        "return y @ w«→ Float32[B, D//2, 1]»",
    ]


async def test_half_typed_code_keeps_the_last_hints_where_their_code_went(editor, tmp_path):
    uri = editor.open(tmp_path / "train.py", SCRIPT)
    loaded, scaled, *_ = await editor.hinted(uri)
    editor.replace(uri, "    layers.Dense(128", "    layers.Dropout(\n\n    layers.Dense(128")
    assert [d.code for d in await editor.diagnostics(uri)] == ["syntax"]
    assert await editor.hinted(uri) == [loaded, scaled, *LAYERS]
    editor.replace(uri, "x_train = x_train", "if scale:\n    scaled = x_train")
    editor.replace(uri, "    layers.Flatten(),\n", "")
    assert await editor.hinted(uri) == [loaded, scaled.replace("x_train", "scaled", 1), *LAYERS[1:]]
    editor.replace(uri, "Dropout(", "Dropout(0.5),")
    assert "layers.Dropout(0.5),«→ (None, 28, 28)»" in await editor.hinted(uri)


@pytest.mark.parametrize(
    ("text", "at", "expected"),
    [
        (SCRIPT, "x_train, y_train, e", ["x_train: Float32[600, 28, 28]"]),
        (SCRIPT, "layers.Dense(10", ["Dense → (None, 10)  # 1,290 parameters"]),
        (SCRIPT, "model.fit", ["Flatten → (None, 784)", "101,770 parameters"]),
        (MODEL, "y @", ["y: Float32[B, D//2, 2]", "B comes from parameter `x` (line 9)"]),
        (MODEL, " = tf.reshape", ["y: Float32[B, D//2, 2]"]),
        (MODEL, "x: Float32", ["x: Float32[B, D]"]),
        (MODEL, "[2.0]", ["Float32[2, 1]"]),
        (MODEL, "pairs", ["-> Float32[B, D//2, 1]", "`D % 2 == 0`, for `tf.reshape` (line 10)"]),
        (STATEMENTS, "first", ["def first(batch: Float32[2, 3]) -> Float32[3]"]),
        (STATEMENTS, "Abs", ["The shape is lost here: `tf.raw_ops.Abs` has no rule"]),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
async def test_hover(editor, tmp_path, text, at, expected):
    shown = await editor.hover(editor.open(tmp_path / "net.py", text), at)
    assert [part for part in expected if part not in shown] == []


async def test_hover_is_silent_where_there_is_no_shape(editor, tmp_path):
    uri = editor.open(tmp_path / "train.py", SCRIPT)
    assert [await editor.hover(uri, at) for at in ("import", "epochs", "\n\n")] == [None] * 3


async def test_hover_on_a_model_of_another_file(editor, tmp_path):
    (tmp_path / "net.py").write_text(MODEL)
    uri = editor.open(tmp_path / "use.py", "import net\n\ny = net.pairs([[1.0, 2.0]])\n")
    shown = await editor.hover(uri, "pairs")
    assert "Requires `D % 2 == 0`" in shown and "net.py:10" in shown


async def test_hover_shows_a_models_name_as_text(editor, tmp_path):
    text = SCRIPT.replace("])\nmodel", '], name="``` [a](b)")\nmodel')
    shown = await editor.hover(editor.open(tmp_path / "train.py", text), "model.fit")
    assert shown.startswith("````python\n``` [a](b): Sequential")


async def test_the_generated_source_is_that_of_emit(editor, tmp_path, capsys):
    (file := tmp_path / "net.py").write_text(MODEL)
    assert main(["emit", str(file)]) == 0
    uri = editor.open(file, MODEL)
    (lens,) = await editor.lenses(uri)
    assert lens.range.start == editor.range_of(uri, "@mf.model").start
    assert lens.command.title in [action.title for action in await editor.actions(uri, "pairs")]
    source = await editor.run(lens.command)
    assert source == capsys.readouterr().out
    with open(editor.client.shown_documents.pop().uri.removeprefix("file://")) as shown:
        assert shown.read() == source


async def test_the_generated_source_has_the_methods_that_a_model_calls(editor, capsys):
    file = Path(__file__).parents[2] / "examples" / "gpt2.py"
    assert main(["emit", f"{file}:Block.__call__"]) == 0
    lenses = await editor.lenses(editor.open(file, file.read_text()))
    (lens,) = (lens for lens in lenses if lens.command.arguments[1] == "Block.__call__")
    assert await editor.run(lens.command) == capsys.readouterr().out


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("[2.0]]", "[2.0], [3.0]]", "until it is right"),
        ("[2.0]]", "[2.0]", "syntax error"),
        ("pairs", "twins", "has no model `pairs`"),
    ],
)
async def test_a_model_without_generated_source_says_why(editor, tmp_path, old, new, reason):
    uri = editor.open(tmp_path / "net.py", MODEL)
    (lens,) = await editor.lenses(uri)
    editor.replace(uri, old, new)
    assert await editor.run(lens.command) is None
    assert reason in editor.client.messages.pop().message
