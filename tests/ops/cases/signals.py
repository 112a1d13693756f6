import tensorflow as tf

from tests.ops.oracle import T, call, case, nearly, pick, shape


def named(names):
    return [f"tf.signal.{name}" for name in names.split()]


def real(draw):
    return nearly(draw, pick(draw, "float32", "float64"), "float16", "int32", "complex64")


def spectral(draw):
    return nearly(draw, pick(draw, "complex64", "complex128"), "float32")


def signal(draw, dtype, rank=1, least=1, most=9):
    sizes = [*shape(draw, 0, 1), *shape(draw, rank, rank, least, most)]
    return T(dtype, *nearly(draw, sizes, sizes[1:]))


def complex_transform(rank):
    return lambda draw: call(signal(draw, spectral(draw), rank))


def real_transform(rank, dtype):
    def draw_call(draw):
        # A length of 0 aborts the process.
        lengths = nearly(draw, shape(draw, rank, rank, 1, 9), [4] * (rank + 1), 4)
        return call(signal(draw, dtype(draw), rank, least=2), pick(draw, None, lengths))

    return draw_call


for axes, suffix in enumerate(["", "2d", "3d"], 1):
    case(*named(f"fft{suffix} ifft{suffix}"))(complex_transform(axes))
    case(*named(f"rfft{suffix}"))(real_transform(axes, real))
    case(*named(f"irfft{suffix}"))(real_transform(axes, spectral))


@case(*named("fftshift ifftshift"))
def shift(draw):
    return call(signal(draw, real(draw)), pick(draw, None, 0, -1, [0, 1], 2))


@case(*named("dct idct"))
def dct(draw):
    kind, length = pick(draw, 2, 1, 3, 4, 5), pick(draw, None, 4, 1, 12, 0)
    norm = nearly(draw, None, "ortho", "forward")
    return call(signal(draw, real(draw)), kind, length, nearly(draw, -1, 0), norm)


@case(*named("mfccs_from_log_mel_spectrograms"))
def mfccs(draw):
    return call(signal(draw, real(draw)))


@case(*named("mdct"))
def mdct(draw):
    x = signal(draw, real(draw), least=6, most=30)
    return call(x, pick(draw, 4, 8, 6), pad_end=pick(draw, False, True))


@case(*named("inverse_mdct"))
def inverse_mdct(draw):
    return call(signal(draw, real(draw), 2, least=2))


def framing(draw):
    return pick(draw, 4, 1, 5, 12), nearly(draw, pick(draw, 2, 1, 3, 7), 0)


@case(*named("frame"))
def frame(draw):
    x, axis = signal(draw, real(draw)), pick(draw, -1, 0, 1)
    return call(x, *framing(draw), pad_end=pick(draw, False, True), axis=axis)


@case(*named("stft"))
def stft(draw):
    x = signal(draw, real(draw), most=20)
    return call(x, *framing(draw), pick(draw, None, 16, 3), pad_end=pick(draw, False, True))


@case(*named("inverse_stft"))
def inverse_stft(draw):
    return call(signal(draw, spectral(draw), 2), *framing(draw), pick(draw, None, 16, 3))


@case(*named("overlap_and_add"))
def overlap_and_add(draw):
    return call(signal(draw, real(draw), 2), framing(draw)[1])


@case(*named("hann_window hamming_window vorbis_window kaiser_window kaiser_bessel_derived_window"))
def window(draw):
    return call(pick(draw, 8, 5, 1, 0, -3), dtype=nearly(draw, tf.float32, tf.float64, tf.int32))


@case(*named("linear_to_mel_weight_matrix"))
def mel_weights(draw):
    bins = nearly(draw, 4, 0), pick(draw, 9, 17)
    return call(*bins, nearly(draw, 8000, 4000), nearly(draw, 125.0, -1.0, 3900.0))
