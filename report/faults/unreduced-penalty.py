"""fit() raises if a model has both an unreduced loss and a regularizer."""

import keras
import numpy as np

model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_regularizer="l1")])
model.compile(optimizer="sgd", loss=keras.losses.MeanSquaredError(reduction="none"))
model.train_on_batch(np.ones((2, 1), "float32"), np.ones((2, 1), "float32"))
