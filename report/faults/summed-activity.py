"""An activity penalty is summed over the rows, so it grows with the batch size."""

import keras
import numpy as np

model = keras.Sequential([keras.Input((1,)), keras.layers.ActivityRegularization(l1=1.0)])
model.compile(loss="mse")
x = np.ones((32, 1), "float32")
expected, got = 1, model.evaluate(x, x, verbose=0)
print(f"expected {expected:g}, got {got:g}")
assert np.allclose(got, expected)
