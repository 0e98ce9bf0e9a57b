"""On TensorFlow, ScheduleFreeAdamW's first step throws the weights away if fit() builds it."""

import keras
import numpy as np

dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
model = keras.Sequential([keras.Input((1,)), dense])
model.compile(optimizer=keras.optimizers.ScheduleFreeAdamW(0.1), loss="mse")

# The first step is as long as the learning rate, whatever the gradient.
expected = 0.9
model.fit(np.ones((4, 1), "float32"), np.zeros((4, 1), "float32"), verbose=0)
got = model.get_weights()[0].item()
print(f"expected {expected:g}, got {got:.3g}")
assert np.allclose(got, expected, rtol=1e-3)
