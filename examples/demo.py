"""A tour: a Keras script is checked as it is, then a model is proved, broken and run."""

import subprocess
import sys
import tempfile
from pathlib import Path

import tensorflow as tf

import mathflow as mf
from mathflow import Float32

B = mf.Dim("B")


@mf.model
def classify(x: Float32[B, 2], w: Float32[3, 4]) -> Float32[B, 4]:
    lift = [[1.0, 0.0, 0.5], [0.0, 1.0, 0.5]]
    hidden = tf.nn.relu(x @ lift + [0.1, 0.2, 0.3])
    return tf.nn.softmax(hidden @ w)


MYPY_SETTINGS = """\
[mypy]
strict = True
pretty = True
plugins = mathflow_mypy

[mypy-tensorflow.*]
ignore_missing_imports = True
"""

SCRIPT = """\
import keras
from keras import layers

(x_train, y_train), _ = keras.datasets.mnist.load_data()
model = keras.Sequential([keras.Input((28, 28)), layers.Flatten()])
model.add(layers.Dense(128, activation="relu"))
model.add(layers.Dense(10, activation="softmax"))

model.compile(optimizer="adam", loss="categorical_crossentropy")
model.fit(x_train / 255, y_train, epochs=5)
"""


def run_mypy(folder: Path, name: str, text: str) -> int:
    (folder / "mypy.ini").write_text(MYPY_SETTINGS)
    (folder / name).write_text(text)
    print(f"$ mypy {name}", flush=True)
    return subprocess.call([sys.executable, "-m", "mypy", name], cwd=folder)


def heading(text: str) -> None:
    print(f"\n{text}\n{'=' * len(text)}\n")


def main() -> None:
    text = Path(__file__).read_text()
    text = text[text.index("import tensorflow") : text.index("\n\nMYPY_SETTINGS")]

    with tempfile.TemporaryDirectory() as folder:
        heading("1. A mistake in a Keras script, found without running it")
        print(SCRIPT)
        Path(folder, "train.py").write_text(SCRIPT)
        print("$ mathflow check train.py", flush=True)
        command = [sys.executable, "-m", "mathflow", "check", "train.py"]
        if subprocess.call(command, cwd=folder) != 1:
            sys.exit("mathflow should have refused this script")

        heading("2. A model passes mypy")
        print(text)
        if run_mypy(Path(folder), "net.py", text) != 0:
            sys.exit("mypy should have passed this model")

        heading("3. A copy with w: Float32[5, 4] is refused")
        broken = text.replace("w: Float32[3, 4]", "w: Float32[5, 4]")
        if run_mypy(Path(folder), "broken.py", broken) != 1:
            sys.exit("mypy should have refused this model")

    heading("4. The generated source, which is what runs")
    print(classify.source)

    heading("5. Its result")
    print(classify([[1.0, 2.0], [3.0, -1.0]], tf.eye(3, 4)))


if __name__ == "__main__":
    main()
