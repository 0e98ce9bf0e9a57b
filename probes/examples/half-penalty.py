"""In mixed precision, fit() raises for a layer that has an activity regularizer."""

import keras
import numpy as np

dense = keras.layers.Dense(1, activity_regularizer="l1", dtype="mixed_float16")
model = keras.Sequential([keras.Input((1,)), dense])
model.compile(optimizer="sgd", loss="mse")
model.fit(np.ones((4, 1), "float32"), np.ones((4, 1), "float32"), verbose=0)
