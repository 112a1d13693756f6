"""`explain` and `graph` on Keras models, against what real Keras prints."""

import re
from pathlib import Path
from xml.etree import ElementTree

import keras
import pytest

from tests.cli.samples import write

HEADER = "import keras\nfrom keras import layers\n"
SEQUENTIAL = """
model = keras.Sequential([keras.Input((28, 28, 1)), layers.Conv2D(8, 3)])
model.add(layers.BatchNormalization())
model.summary()
model.add(layers.Flatten())
model.add(layers.Dense(10))
model.layers[0].trainable = False
model.summary()
"""
FUNCTIONAL = """
def build(width):
    a, b = keras.Input((None, 4), name="a"), keras.Input((None, 4), name="b")
    shared = layers.LSTM(width)
    joined = layers.Concatenate()([shared(a), shared(b)])
    head = keras.Sequential([layers.Dense(3)])
    return keras.Model([a, b], [head(joined), layers.Dense(1)(joined)], name="twins")
net = build(6)
net.summary()
"""
STATES = """
x = keras.Input((5, 4))
whole, state = layers.GRU(3, return_sequences=True, return_state=True)(x)
keras.Model(x, state).summary()
"""
SUBCLASS = """
class Net(keras.Model):
    def __init__(self):
        super().__init__()
        self.hidden, self.out = layers.Dense(7), layers.Dense(2)
    def call(self, x):
        return self.out(self.hidden(x))
model = Net()
model(keras.ops.ones((3, 5)))
model.summary()
"""


def facts(text):
    """Return the name, shape and count in each row of some summaries, and their totals."""
    rows = re.findall(r"(\w+ \(\w+\))[ │]+([(\[].*?[)\]])[ │]{2,}([\d,]+)\b", text)
    return rows, re.findall(r"([\w-]+ params: [\d,]+)", text)


@pytest.mark.parametrize("body", [SEQUENTIAL, FUNCTIONAL, STATES, SUBCLASS])
def test_explain_gives_what_summary_prints(mathflow, capsys, monkeypatch, body):
    monkeypatch.setenv("COLUMNS", "200")
    keras.backend.clear_session()
    exec(HEADER + body.replace("summary()", "summary(line_length=200)"), {})
    rows, totals = facts(re.sub("\x1b.*?m", "", capsys.readouterr().out))
    outcome = mathflow("explain", write("net.py", HEADER + body))
    # The nested model `head` gets a table of its own, which comes first.
    shown = outcome.out[outcome.out.find('Model: "twins"') :] if "twins" in body else outcome.out
    assert rows and facts(shown) == (rows, totals)
    assert outcome.status == 0


def test_each_line_of_a_sequential_model_shows_its_output(mathflow):
    out = mathflow("explain", write("net.py", HEADER + SEQUENTIAL + "model.output_shape")).out
    assert re.findall(r"^ *(\d+) \|.*   (.*)", out, re.MULTILINE) == [
        ("4", "(None, 26, 26, 8)"),
        ("5", "(None, 26, 26, 8)"),
        ("7", "(None, 5408)"),
        ("8", "(None, 10)"),
        ("11", "TensorShape([None, 10])"),
    ]


def test_a_model_is_shown_without_a_call_of_summary(mathflow):
    body = (
        "def build(units=4):\n    return keras.Sequential([keras.Input((3,)), layers.Dense(units)])"
    )
    out = mathflow("explain", write("net.py", HEADER + body)).out
    assert re.findall("Total params: .*", out) == ["Total params: 16"]


def test_a_model_that_is_built_in_a_branch_keeps_its_weights(mathflow):
    body = SEQUENTIAL.replace("model.summary()", "").replace("\n", "\n    ")
    out = mathflow("explain", write("net.py", f"{HEADER}if __name__ == '__main__':{body}")).out
    assert re.findall("Total params: .*", out) == ["Total params: 54,202"]
    assert mathflow("graph", "net.py", "-o", "net.dot").status == 0


def test_what_is_not_known_is_not_guessed(mathflow):
    body = "m = keras.Sequential([keras.Input((3,)), layers.Dense(int(input()))])"
    out = mathflow("explain", write("net.py", HEADER + body).name + ":m").out
    assert re.search(r"dense \(Dense\) +\(None, \?\) +\?\nTotal params: \?", out)


@pytest.mark.parametrize("name", ["net", "twins"])
def test_graph_draws_each_call_of_each_layer(mathflow, name):
    write("net.py", HEADER + FUNCTIONAL)
    assert mathflow("graph", f"net.py:{name}", "-o", "net.dot").status == 0
    text = Path("net.dot").read_text()
    labels = dict(re.findall(r'(n\d+) \[label="(\w+)[^"]*", fill', text))
    edges = re.findall(r'(n\d+) -> (n\d+) \[label="(.*)"', text)
    assert sorted((labels[a], labels[b], shape) for a, b, shape in edges) == [
        ("a", "lstm", "(None, None, 4)"),
        ("b", "lstm", "(None, None, 4)"),
        ("concatenate", "dense_1", "(None, 12)"),
        ("concatenate", "sequential", "(None, 12)"),
        ("dense_1", "output", "(None, 1)"),
        ("lstm", "concatenate", "(None, 6)"),
        ("lstm", "concatenate", "(None, 6)"),
        ("sequential", "output", "(None, 3)"),
    ]


def test_the_only_model_needs_no_name_and_is_drawn_as_it_ends_up(mathflow):
    assert mathflow("graph", write("net.py", HEADER + SEQUENTIAL), "-o", "net.svg").status == 0
    texts = set(ElementTree.parse("net.svg").getroot().itertext())
    assert {"conv2d (Conv2D)", "dense (Dense)", "(None, 5408)"} <= texts


@pytest.mark.parametrize(
    ("body", "target", "complaint"),
    [
        (FUNCTIONAL, "net.py", "name a model, as in net.py:head; there are `head`, `net`"),
        (FUNCTIONAL, "net.py:nett", "its Keras models are `head`, `net`"),
        (SUBCLASS, "net.py:model", "its graph of layers is not known"),
    ],
)
def test_what_cannot_be_drawn(mathflow, body, target, complaint):
    write("net.py", HEADER + body)
    status, _, err = mathflow("graph", target, "-o", "net.svg")
    assert status == 2 and complaint in err
