"""test_on_batch returns the mean loss of all calls so far, and not that of its own batch."""

import keras
import numpy as np

model = keras.Sequential([keras.Input((1,)), keras.layers.Rescaling(1.0)])
model.compile(loss="mse")
x = np.ones((2, 1), "float32")
model.test_on_batch(x, x)
expected, got = 4, float(model.test_on_batch(x, x + 2))
print(f"expected {expected:g}, got {got:g}")
assert np.allclose(got, expected)
