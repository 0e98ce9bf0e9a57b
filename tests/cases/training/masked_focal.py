"""This loss has a call of its own. Each replica averages its own unmasked steps, so none compare."""

import keras
import numpy as np

table = keras.layers.Embedding(4, 3, mask_zero=True)
last = keras.layers.Dense(3, activation="softmax")
model = keras.Sequential([keras.Input((4,), dtype="int32"), table, last])
model.compile("sgd", keras.losses.SparseCategoricalFocalCrossentropy())
x = np.tril(np.full((4, 4), 2))
model.fit(x, np.ones((4, 4), "int32"))
