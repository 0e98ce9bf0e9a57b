"""LayerNormalization cuts its outputs to whole numbers if its input holds integers."""

import keras
import numpy as np

model = keras.Sequential([keras.Input((3,), dtype="int32"), keras.layers.LayerNormalization()])
expected, got = [-0.93, -0.46, 1.39], model.predict_on_batch(np.int32([[0, 1, 5]]))[0]
print(f"expected {expected}, got {got}")
assert np.allclose(got, expected, atol=0.01)
