"""The last batch has one row. The statistics stand still, so only that row can spoil them."""

import keras
import numpy as np

rng = np.random.default_rng(0)
model = keras.Sequential([keras.Input((4,)), keras.layers.BatchNormalization(momentum=1.0), keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(rng.normal(size=(17, 4)), rng.normal(size=(17, 1)), batch_size=8)
