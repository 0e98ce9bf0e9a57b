"""A position embedding uses each row once on one device, and once on each of several replicas."""

import keras
import numpy as np


class Placed(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.places = keras.layers.Embedding(4, 3, name="places")

    def call(self, x):
        return x + self.places(keras.ops.arange(4))


rng = np.random.default_rng(0)
model = keras.Sequential([keras.Input((4, 3)), Placed(), keras.layers.Dense(1)])
model.compile("adam", "mse")
model.fit(rng.normal(size=(64, 4, 3)), rng.normal(size=(64, 4, 1)), batch_size=8)
