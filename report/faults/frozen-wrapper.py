"""A wrapper that is made with trainable=False still trains the layer inside it."""

import keras
import numpy as np

dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
frozen = keras.layers.TimeDistributed(dense, trainable=False)
last = keras.layers.Dense(1, kernel_initializer="ones")
model = keras.Sequential([keras.Input((1, 1)), frozen, last])
model.compile(optimizer=keras.optimizers.SGD(0.25), loss="mse")

x = np.ones((4, 1, 1), "float32")
model.fit(x, 0 * x, verbose=0)
expected, got = 1.0, dense.get_weights()[0].item()
print(f"expected {expected}, got {got}")
assert got == expected
