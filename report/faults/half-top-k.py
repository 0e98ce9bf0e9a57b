"""In mixed precision, fit() raises for a top-k metric."""

import keras
import numpy as np

model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(3, dtype="mixed_float16")])
model.compile(optimizer="sgd", loss="mse", metrics=[keras.metrics.TopKCategoricalAccuracy(2)])
model.fit(np.ones((3, 1), "float32"), np.eye(3, dtype="float32"), verbose=0)
