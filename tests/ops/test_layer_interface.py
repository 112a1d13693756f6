"""What the layer rules do with symbolic and unknown values, and how they word a mistake."""

import contextlib
import random

import pytest
import tensorflow as tf

from mathflow.ops import catalogue, layers
from mathflow.ops.literals import Repeated
from mathflow.ops.values import Problem, Scalar, Unknown, UnknownResult
from mathflow.shapes.dtypes import ANY, BOOL, FLOAT, FLOAT32, INT32, STRING
from mathflow.shapes.size import Size
from mathflow.shapes.solver import Solver
from mathflow.shapes.tensor import Batch, Tensor
from tests.ops.symbolic import floats
from tests.shapes.names import named

B, D, H, T, W = map(named, "BDHTW")
DOTS = Batch(declared=True)


def new(title, *args, **kwargs):
    module = "tf.keras" if "." in title else "tf.keras.layers"
    return layers.construct(f"{module}.{title}", args, kwargs)


def apply(layer, *args, **kwargs):
    return layers.apply(layer, args, kwargs, Solver())


@pytest.mark.parametrize(
    ("layer", "inputs", "result", "requirements"),
    [
        (new("Dense", 2 * H), [floats(DOTS, D)], "Float32[..., 2*H]", []),
        (new("Dense", 8), [Tensor.of(FLOAT, [B, D])], "Float32[B, 8]", []),
        (new("Dense", Unknown(), Unknown()), [floats(B, D)], "Float32[B, None]", []),
        (new("Dense", 8, dtype=Unknown()), [floats(B, D)], "Tensor[B, 8]", []),
        (new("Dropout", Scalar("float")), [floats(DOTS)], "Float32[...]", []),
        (new("Conv1D", 8, 5), [floats(B, T, 3)], "Float32[B, T - 4, 8]", ["T >= 5"]),
        (new("Conv1D", 8, 3, 2, "same"), [floats(B, T, 3)], "Float32[B, (T + 1)//2, 8]", []),
        (
            new("Conv1D", 8, 3, padding=Scalar("string")),
            [floats(B, T, 3)],
            "Float32[B, None, 8]",
            [],
        ),
        (new("Flatten"), [floats(B, H, W, 3)], "Float32[B, 3*H*W]", []),
        (new("Reshape", (-1, 4)), [floats(B, D)], "Float32[B, D//4, 4]", ["D % 4 == 0"]),
        (new("GroupNormalization"), [floats(B, D)], "Float32[B, D]", ["D % 32 == 0"]),
        (new("Bidirectional", new("GRU", H)), [floats(B, T, D)], "Float32[B, 2*H]", []),
        (new("MultiHeadAttention", H, D // H), [floats(B, T, D)] * 2, "Float32[B, T, D]", []),
        (new("GroupQueryAttention", 8, 2 * H, H), [floats(B, T, D)] * 2, "Float32[B, T, D]", []),
        (new("ConvLSTM1D", 8, 3), [floats(B, T, W, 3)], "Float32[B, W - 2, 8]", ["W >= 3"]),
        (new("RandomCrop", 4, 4), [floats(B, H, W, 3)], "Float32[B, None, None, 3]", []),
        (new("RandomContrast", 0.1), [Tensor.of(INT32, [H, W, 3])], "Tensor[H, W, 3]", []),
        (new("losses.Huber"), [Unknown(), floats(B)], "Float32[()]", []),
    ],
    ids=lambda value: getattr(value, "title", None) if isinstance(value, layers.Layer) else "",
)
def test_symbolic_results(layer, inputs, result, requirements):
    solver = Solver()
    applied = layers.apply(layer, inputs, {"training": Unknown(), "mask": Unknown()}, solver)
    assert str(applied.result) == result
    assert list(map(str, solver.requirements)) == requirements


def test_only_the_sizes_that_a_layer_sets_are_flexible():
    result = apply(new("Conv2D", 8, 3, padding="same"), floats(B, H, W, 3)).result
    assert [size.flexible for size in result.shape] == [False, False, False, True]


def test_a_built_layer_requires_its_width_of_a_named_size():
    solver = Solver()
    dense = layers.build(new("Dense", 8), (None, 4), solver)
    assert str(dense.weights) == "{'kernel': Float32[4, 8], 'bias': Float32[8]}"
    layers.apply(dense, [floats(B, D)], {}, solver)
    assert list(map(str, solver.requirements)) == ["D == 4"]


@pytest.mark.parametrize(
    ("title", "args", "shape"),
    [
        ("Dense", [8], (4,)),
        ("Conv2D", [8, 3], (None, None, None, 3)),
        ("LSTM", [8], (None, None, 3)),
        ("Embedding", [10, 8], None),
        ("LayerNormalization", [], (None, None, 6)),
        ("Concatenate", [], [(None, 2), (None, 3)]),
    ],
)
def test_building_gives_the_layer_that_keras_builds(title, args, shape):
    live, solver = getattr(tf.keras.layers, title)(*args), Solver()
    assert layers.reflect(f"tf.keras.layers.{title}", live) == new(title, *args)
    live.build(shape)
    built = layers.build(new(title, *args), shape, solver)
    assert layers.reflect(built.name, live) == built
    assert not solver.requirements


def test_layers_that_act_alike_reflect_alike():
    dense = tf.keras.layers.Dense
    same = [dense(4, "relu", name="a"), dense(4, tf.nn.gelu, kernel_regularizer="l2")]
    assert len({layers.reflect("tf.keras.layers.Dense", live) for live in [*same, dense(5)]}) == 2


def test_a_wrapper_keeps_the_weights_of_a_built_layer():
    dense = apply(new("Dense", 8), floats(B, 4)).layer
    with pytest.raises(Problem, match="built for 4 features, not 5"):
        apply(new("TimeDistributed", dense), floats(B, T, 5))


@pytest.mark.parametrize(
    ("use", "message", "fix"),
    [
        (lambda: new("Dense", 4, activaton="relu"), "no parameter `activaton`", "`activation`"),
        (lambda: new("Dense", 4, "ReLU"), "no activation named 'ReLU'", "'relu'"),
        (lambda: apply(new("Conv2D", 4, 3), floats(B, H, W)), "rank 4", "width, channels"),
        (lambda: apply(new("Dropout", 0.1), floats(B), Scalar("bool")), "position", "training="),
        (lambda: apply(new("Add"), floats(B, D)), "list of tensors", "[a, b]"),
        (
            lambda: apply(
                new("MultiHeadAttention", 2, 4),
                *[floats(B, T, D)] * 2,
                attention_mask=Tensor.of(BOOL, [B, T]),
            ),
            "B is not T",
            "[:, None, :]",
        ),
        (
            lambda: apply(new("losses.CategoricalCrossentropy"), floats(B), floats(B, 10)),
            "cannot apply CategoricalCrossentropy",
            "use `SparseCategoricalCrossentropy` or `tf.one_hot",
        ),
    ],
)
def test_a_mistake_comes_with_its_fix(use, message, fix):
    with pytest.raises(Problem, match=message) as refusal:
        use()
    assert fix in refusal.value.fix


@pytest.mark.parametrize(
    ("layer", "shape", "suspicious"),
    [
        (new("Dense", 1, "softmax"), [B, D], True),
        (new("Dense", 1, "sigmoid"), [B, D], False),
        (new("TimeDistributed", new("Dense", 1, "softmax")), [B, T, D], True),
        (new("Activation", "softmax"), [B, 1], True),
        (new("Softmax"), [B, T, 1], True),
        (new("Softmax", 1), [B, T, 1], False),
        (new("LayerNormalization"), [B, 1], True),
    ],
)
def test_normalising_a_lone_element_is_suspicious(layer, shape, suspicious):
    assert bool(apply(layer, floats(*shape)).warnings) == suspicious


ODD_TENSORS = [
    *(floats(*shape) for shape in ([], [B], [B, 4], [B, T, 4], [B, H, W, 4], [2, 3, 4, 5, 6])),
    *(floats(*shape) for shape in ([DOTS], [DOTS, D], [B, DOTS], [DOTS, T, D], [0, 0, 0])),
    *(Tensor.of(dtype, [Batch()]) for dtype in (ANY, STRING, INT32)),
]
ODD_VALUES = [
    *(None, True, 0, -1, 0.5, "same", "ab,bc->ac", [], [1, 2], [[1, 2], [3]], (None, 2), [DOTS]),
    *(H, Size.fresh(signed=True), Unknown(), Scalar("float"), Scalar("bool"), Repeated(2, T)),
    *(new("LSTM", 2), new("GRUCell", 2), new("Dense", 2), new("Add"), FLOAT32, floats(2)),
]


@pytest.mark.parametrize("name", sorted(layers.all_rules()))
def test_odd_arguments_are_refused_or_lost_but_never_crash(name):
    rng, rule = random.Random(name), layers.all_rules()[name]

    def arguments(signature, usual, options):
        named = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        given = {p.name: rng.choice(usual) for p in named if p.default is p.empty}
        return given | ({rng.choice(named).name: rng.choice(options)} if named else {})

    inputs = [*ODD_TENSORS, *([a, b] for a in ODD_TENSORS[::2] for b in ODD_TENSORS[::3])]
    answered = 0
    for _ in range(60):
        with contextlib.suppress(Problem):
            given = arguments(catalogue.signature(name), [2, Unknown()], ODD_VALUES)
            layer = layers.construct(name, [], given)
            layer = layers.build(layer, rng.choice(ODD_VALUES), Solver())
            for _ in range(4):
                with contextlib.suppress(Problem, UnknownResult):
                    answered += 1
                    kwargs = arguments(rule.signature, inputs, ODD_TENSORS + ODD_VALUES)
                    layer = layers.apply(layer, [], kwargs, Solver()).layer
    assert answered, "no layer could be made"


def test_states_may_come_in_a_list_of_unknown_length():
    states = Repeated(floats(B, 4), Size.fresh())
    assert apply(new("LSTM", 4), floats(B, T, D), initial_state=states).result == floats(B, 4)


@pytest.mark.parametrize(
    ("layer", "fix"),
    [
        (new("AdaptiveAveragePooling2D", 1), "GlobalAveragePooling2D(keepdims=True)"),
        (new("AdaptiveMaxPooling2D", (2, 1)), "GlobalMaxPooling2D(keepdims=True)"),
        (new("DepthwiseConv2D", 2, (1, 2)), "one stride"),
        (new("SeparableConv2D", 4, 2, (2, 1)), "one stride"),
    ],
)
def test_what_runs_only_on_some_kernels_gets_a_warning(layer, fix):
    (warning,) = apply(layer, floats(B, 6, 6, 3)).warnings
    assert fix in warning.fix


def test_adaptive_pooling_to_one_element_fails_in_a_trace():
    with pytest.raises(ValueError, match="Negative dimension"):
        tf.function(tf.keras.layers.AdaptiveAveragePooling2D(1))(tf.ones([2, 6, 6, 3]))


def test_resized_integers_have_no_certain_dtype():
    live, pixels = tf.keras.layers.Resizing(4, 4), tf.ones([2, 8, 8, 3], tf.int32)
    assert live(pixels).dtype != tf.function(live)(pixels).dtype
    resized = apply(new("Resizing", 4, 4), Tensor.of(INT32, [B, 8, 8, 3])).result
    assert str(resized) == "Tensor[B, 4, 4, 3]"
