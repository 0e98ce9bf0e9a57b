"""Its outputs are large, so JAX copies them to a callback on a thread of its own."""

import keras
import numpy as np

layers = keras.layers
model = keras.Sequential(
    [
        keras.Input((4, 4, 4, 2)),
        layers.UpSampling3D(),
        layers.ZeroPadding3D(2),
        layers.Flatten(),
        layers.Dense(3),
    ]
)
model.compile("sgd", "mse")
x = np.random.default_rng(0).normal(size=(16, 4, 4, 4, 2)).astype("float32")
model.fit(x, x[:, 0, 0, :3, 0], batch_size=8)
