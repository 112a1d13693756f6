"""A U-Net. Its skip connections fit only some image sizes, and the checker works out which."""

import tensorflow as tf

import mathflow as mf
from mathflow import Float32

B, H, W = mf.dims("B H W")
CLASSES = 3


def convolutions(channels: int) -> tf.keras.Sequential:
    return tf.keras.Sequential(
        [tf.keras.layers.Conv2D(channels, 3, padding="same", activation="relu") for _ in range(2)]
    )


class UNet(tf.keras.Model):
    def __init__(self) -> None:
        super().__init__()
        self.encoders = [convolutions(8), convolutions(16)]
        self.pool = tf.keras.layers.MaxPooling2D(2)
        self.bottom = convolutions(32)
        self.enlargers = [tf.keras.layers.Conv2DTranspose(n, 2, strides=2) for n in (16, 8)]
        self.decoders = [convolutions(16), convolutions(8)]
        self.head = tf.keras.layers.Conv2D(CLASSES, 1)

    @mf.model
    def call(self, images: Float32[B, H, W, 3]) -> Float32[B, H, W, CLASSES]:
        x, skips = images, []
        for encode in self.encoders:
            x = encode(x)
            skips.append(x)
            x = self.pool(x)
        x = self.bottom(x)
        for enlarge, decode in zip(self.enlargers, self.decoders, strict=True):
            x = decode(tf.concat([enlarge(x), skips.pop()], axis=-1))
        return self.head(x)


def main() -> None:
    print(f"UNet.call{UNet.call.signature}")
    unet = UNet()
    print(unet(tf.zeros([1, 16, 24, 3])).shape)
    try:
        unet(tf.zeros([1, 30, 32, 3]))
    except mf.ShapeError as error:
        print(error.diagnostics[0].message)


if __name__ == "__main__":
    main()
