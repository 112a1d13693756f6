"""The recorded architectures against real ones. tools/make_applications.py records them."""

import keras
import numpy as np
import pytest

from mathflow.ops import applications
from mathflow.ops.values import Problem
from mathflow.shapes.size import Size
from tests.checking import check

pytestmark = pytest.mark.filterwarnings("ignore")


def built(title, **arguments):
    with keras.StatelessScope(initialize_variables=False):
        return getattr(keras.applications, title)(**arguments)


def count(weights):
    return sum(int(np.prod(weight.shape)) for weight in weights)


def test_every_architecture_is_recorded():
    recorded = applications.summaries()["architectures"]
    assert {name for name in dir(keras.applications) if name[0].isupper()} <= recorded.keys()


@pytest.mark.parametrize(
    ("title", "arguments"),
    [
        ("VGG16", {"input_shape": (70, 45, 1), "classes": 3}),
        ("VGG19", {"include_top": False, "pooling": "max"}),
        ("MobileNet", {"input_shape": (75, 50, 4), "classes": 5}),
        ("MobileNetV2", {"input_shape": (75, 50, 3), "include_top": False}),
        ("MobileNetV3Small", {"input_shape": (33, 64, 3), "classes": 2}),
        ("Xception", {"input_shape": (71, 100, 3), "include_top": False, "pooling": "avg"}),
        ("EfficientNetB0", {"input_shape": (45, 45, 1), "include_top": False}),
        ("ConvNeXtTiny", {"input_shape": (45, 70, 3), "include_top": False, "pooling": "avg"}),
    ],
)
def test_layers_and_counts_are_those_of_the_real_model(title, arguments):
    real = built(title, weights=None, **arguments)
    network = applications.construct(title, [], {"weights": None, **arguments})
    sides = [Size.fresh() if side is None else side for side in network.image[:2]]

    def shape(at):
        return tuple(size.value for size in network.output(at, Size.fresh(), *sides))

    assert shape(-1) == real.output.shape
    assert sum(stage.parameters for stage in network.stages) == count(real.weights)
    names = {layer.name: layer for layer in real.layers}
    for at, stage in enumerate(network.stages):
        if stage.name in names and None not in stage.shape:
            assert shape(at) == names[stage.name].output.shape, stage.name
    if network.is_listed:
        titles = [stage.title for stage in network.stages if stage.name is not None]
        assert titles == [type(layer).__name__ for layer in real.layers]
        assert sum(s.statistics for s in network.stages) == count(real.non_trainable_weights)


@pytest.mark.parametrize(
    ("title", "arguments", "words"),
    [
        ("ResNet50", {"input_shape": (28, 28, 3), "include_top": False}, "at least 32 by 32"),
        ("InceptionV3", {"input_shape": (64, 64, 3), "weights": None}, "at least 75 by 75"),
        ("MobileNetV3Small", {"input_shape": (28, 28, 3), "weights": None}, "at least 32 by 32"),
        ("VGG16", {"input_shape": (150, 150, 3)}, "must be 224, not 150"),
        ("VGG16", {"input_shape": (48, 48, 1), "include_top": False}, "must be 3, not 1"),
        ("DenseNet121", {"classes": 10}, "must be 1000, not 10"),
        ("Xception", {"input_shape": (8, 99, 99, 3), "weights": None}, "3 entries, not 4"),
    ],
)
def test_what_is_refused_is_refused_by_keras_before_it_looks_for_weights(title, arguments, words):
    with pytest.raises(Problem, match=words):
        applications.construct(title, [], arguments)
    with pytest.raises(ValueError):
        built(title, **arguments)


def test_transfer_learning(tmp_path):
    check(
        tmp_path,
        """
        import keras
        from keras.applications import vgg16

        base = vgg16.VGG16(include_top=False, input_shape=(150, 150, 3))
        base.trainable = False
        model = keras.Sequential([base, keras.layers.Flatten(), keras.layers.Dense(2)])
        taps = [base.get_layer("block1_pool").output, base.layers[-2].output]
        tap = keras.Model(base.input, taps)
        image = keras.Input((99, 99, 3))
        around = keras.applications.ResNet50(include_top=False, input_tensor=image[:, 3:, 3:])

        @mf.model
        def f(x: Float32[B, 150, 150, 3]):
            scores = model(vgg16.preprocess_input(x))  # type Float32[B, 2]
            early = tap(x)[0]  # type Float32[B, 75, 75, 64]
            late = tap(x)[1]  # type Float32[B, 9, 9, 512]
            features = around(x[:, :99, :99])  # type Float32[B, 3, 3, 2048]
            total = tf.zeros([model.count_params()])  # type Float32[14731074]
            return tf.zeros([tap.count_params()])  # type Float32[14714688]

        model(np.zeros((4, 224, 224, 3)))  # error[tensor-shape] 224 is not 150
        """,
    )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("vgg16.decode_predictions(np.zeros((1, 10)))", "must be 1000, not 10"),
        ("vgg16.preprocess_input(np.zeros((1, 48, 48, 1)))", "three colour channels"),
    ],
)
def test_mistakes_around_a_model(tmp_path, line, words):
    check(tmp_path, f"from keras.applications import vgg16\n{line}  # error[tensor-shape] {words}")
    with pytest.raises((ValueError, IndexError)):
        eval(line, {"vgg16": keras.applications.vgg16, "np": np})
