"""Layers that turn a signal into a spectrogram."""

from mathflow.ops.call import Call
from mathflow.ops.common.windows import window_output
from mathflow.ops.layers.call import LayerCall
from mathflow.ops.layers.layer import layer_rule
from mathflow.ops.layers.settings import count, data_format, flag, one_of
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor


@layer_rule("MelSpectrogram", fft_length=count, sequence_stride=count, num_mel_bins=count)
def mel_spectrogram(c: LayerCall) -> Tensor:
    x, points = c.data("inputs"), c.setting("fft_length")
    batch, (length,) = c.last(x, 1, "the input")
    # The signal is mirrored for half a transform at each end.
    c.at_least(length, points // 2 + 1, "the signal's length")
    frames = window_output(c, length, points, c.setting("sequence_stride"), 1, [points // 2] * 2)
    return x.with_shape([*batch, c.setting("num_mel_bins"), frames])


def _frame_step(c: Call, name: str) -> Size:
    return count(c, name) if c.given(name) else count(c, "frame_length") // 2


def _fft_length(c: Call, name: str) -> Size:
    """It defaults to the least power of two that holds a frame."""
    if c.given(name):
        return count(c, name)
    frame = count(c, "frame_length").value
    return Size.fresh() if frame is None else Size.of(1 << (frame - 1).bit_length())


@layer_rule(
    "STFTSpectrogram",
    weights="real_kernel imag_kernel",
    mode=one_of("log", "magnitude", "psd", "real", "imag", "angle", "stft"),
    frame_length=count,
    frame_step=_frame_step,
    fft_length=_fft_length,
    padding=one_of("valid", "same"),
    expand_dims=flag,
    data_format=data_format,
)
def short_time_spectrogram(c: LayerCall) -> Tensor:
    """Each channel is convolved with the real and the imaginary part of a Fourier basis."""
    x, mode, frame = c.input(allow=["float"]), c.setting("mode"), c.setting("frame_length")
    batch, *sizes = c.exactly(x, 3, "the input", "it takes [batch, samples, channels]")
    channels, length = sizes if c.channels_first else sizes[::-1]
    bins = c.setting("fft_length") // 2 + 1
    for part, absent in [("real", "imag"), ("imag", "real")]:
        if mode != absent:
            c.weight(f"{part}_kernel", frame, 1, bins)
    frames = window_output(
        c, length, frame, c.setting("frame_step"), 1, c.setting("padding").upper()
    )
    bins *= 2 if mode == "stft" else 1
    if c.setting("expand_dims"):
        return x.with_shape(c.as_image(batch, [frames, bins], channels))
    return x.with_shape(c.as_image(batch, [frames], bins * channels))
